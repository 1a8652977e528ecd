title: Choose the experiment that tells four rate laws apart
description: >
  Two reaction rates were measured at five pairs of concentrations, and four rate laws fit them.
  Run the study, do the experiment that it proposes, add the row to rates.csv, and run it again.
  The laws are those of Buzzi-Ferraris, Forzatti, Emig and Hofmann (1984). The data are simulated,
  and `python lab.py A B` simulates one more experiment and adds its row.

data: {file: rates.csv, inputs: [a, b], observed: [r1, r2]}
parameters: {k1: [1e-4, 1], k2: [1e-4, 1], Ka: [1e-4, 1], Kb: [1e-4, 1]}
noise: [0.59, 0.048]
design:
  variables: {a: [5, 55], b: [5, 55]}
  rivals:
    one site: ["k1*a*b / (1 + Ka*a + Kb*b)", "k2*a*b / (1 + Ka*a + Kb*b)"]
    two sites: ["k1*a*b / (1 + Ka*a + Kb*b)^2", "k2*a*b / (1 + Ka*a)^2"]
    separate sites: ["k1*a*b / (1 + Ka*b)^2", "k2*a*b / (1 + Kb*a)^2"]
    partly shared: ["k1*a*b / (1 + Ka*a + Kb*b)", "k2*a*b / (1 + Ka*a)"]
