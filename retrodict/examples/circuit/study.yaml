title: Components of a ringing circuit, through ngspice
description: >
  An oscilloscope recorded the capacitor's voltage and the current as a series RLC circuit was
  switched on. ngspice, an external simulator, is calibrated to find the three components. The
  recording is made up: the exact solution for 47 ohm, 22 mH and 0.68 uF, with noise.

data: {file: scope.csv, inputs: [time], observed: [voltage, current]}

model:
  command: ngspice -b rlc.cir    # on Debian or Ubuntu: apt install ngspice
  templates: [rlc.cir]           # {{R}}, {{L}} and {{C}} are filled in for each run
  output: trace.txt
  names: {voltage: v(out)}       # ngspice's name for this column
  along: time                    # ngspice chooses its own time steps
  timeout: 30

parameters:
  R: {bounds: [1, 300], log: true, unit: ohm}
  L: {bounds: [1e-3, 1], log: true, unit: H}
  C: {bounds: [1e-7, 1e-4], log: true, unit: F}

noise: {sigma: {voltage: 0.05, current: 4e-4}}

calibrate: {max_evals: 400}
