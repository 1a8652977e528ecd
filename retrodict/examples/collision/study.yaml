title: Two spheres in Hertz contact, as a posterior
description: >
  Two equal spheres are pressed together, and the force is recorded against their overlap. It
  depends only on E / (1 - nu²), so the data allow a curved ridge of values, which no single best
  fit shows. The model is a black box here, as a particle simulation would be. The data are made up:
  log10 E = 9.3 and nu = 0.2, with noise of 2% of the largest force.

data: {file: collision.csv, inputs: [overlap], observed: [force]}
model: spheres.py:force          # yade.yaml is the same study with Yade as the model
parameters:
  log_e: {bounds: [7, 11], unit: log10 Pa}
  nu: [0, 0.5]
noise: 19600
posterior: {max_evals: 200}
