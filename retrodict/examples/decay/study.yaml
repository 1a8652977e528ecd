title: Fit a formula to a table
description: >
  An exponential decay, from wide bounds and no first guess.
  The data are simulated with a = 5, k = 0.7 and noise of 0.1.

data: {file: decay.csv, inputs: [t], observed: [y]}
model: a * exp(-k * t)
parameters:
  a: [0, 10]
  k: [1e-3, 10]
calibrate: {}
