title: Recover an initial temperature profile
description: >
  An insulated copper rod, 1 m long, is read at 41 places after 30 s and after 120 s. What was its
  temperature at the start? The data are simulated from 20 °C with peaks of 80 °C at 0.3 m and
  50 °C at 0.7 m, and noise of 0.2 °C.

data: {file: heat.csv, inputs: [x, t], observed: [temperature], axis: x}
model: {name: heat, diffusivity: 1e-4, length: 1, ends: insulated}
parameters:
  initial:
    size: 100
    bounds: [0, 200]
    extent: [0, 1]
    unit: °C
    regulariser: {name: tikhonov, order: 2} # or total-variation, or max-entropy
noise: 0.2 # leave this out, and cross-validation chooses how much to smooth
calibrate: {}
