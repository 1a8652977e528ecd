title: Calibrate a rainfall-runoff model
description: >
  GR4J on six years of daily rain, evapotranspiration and streamflow, all in mm/day, with a gap in
  the flow. The data are simulated with x1 = 320, x2 = -0.8, x3 = 90, x4 = 1.9 and 8% noise.

data:
  file: catchment.csv
  inputs: [rain, pet] # in this order
  observed: [flow]
  warm_up: 365 # days that only fill the model's stores
model: gr4j # it has its own bounds; `parameters: {x4: [0.5, 4]}` would override one
noise: {relative: 0.08} # leave this out to weigh all days alike, which maximises NSE
calibrate: {}
