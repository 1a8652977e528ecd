title: Two spheres in Hertz contact, through Yade
description: >
  The study of study.yaml, with Yade as the model.
  On Debian: apt install python3-yade python3-ipython

data: {file: collision.csv, inputs: [overlap], observed: [force]}
model:
  command: /usr/bin/python3 yade_spheres.py {{log_e}} {{nu}}
  output: forces.csv
  timeout: 300
parameters:
  log_e: {bounds: [7, 11], unit: log10 Pa}
  nu: [0, 0.5]
noise: 19600
posterior: {max_evals: 200}
