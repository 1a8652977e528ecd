"""Press two spheres together in Yade. Arguments: log10 of Young's modulus, and Poisson's ratio.

It reads the overlaps from inputs.csv, and writes the force at each to forces.csv.
"""

import sys
from pathlib import Path

sys.path.append(str(next(Path("/usr/lib").glob("*/yade-double/py"))))  # where Debian keeps it

from yade import utils, wrapper

RADIUS = 1.0  # m

log_e, nu = map(float, sys.argv[1:])
scene = wrapper.Omega()
scene.materials.append(wrapper.FrictMat(young=10**log_e, poisson=nu))
scene.bodies.append([utils.sphere((x, 0, 0), RADIUS, fixed=True) for x in (0, 2 * RADIUS)])
scene.engines = [
    wrapper.ForceResetter(),
    wrapper.InsertionSortCollider([wrapper.Bo1_Sphere_Aabb()], verletDist=0),
    wrapper.InteractionLoop(
        [wrapper.Ig2_Sphere_Sphere_ScGeom()],
        [wrapper.Ip2_FrictMat_FrictMat_MindlinPhys()],
        [wrapper.Law2_ScGeom_MindlinPhys_Mindlin()],
    ),
    wrapper.NewtonIntegrator(damping=0),
]
scene.dt = 1.0

lines, moving, reached = ["force"], scene.bodies[1], 0.0
for overlap in map(float, Path("inputs.csv").read_text().split()[1:]):
    for speed in (overlap - reached, 0.0):  # one step to move there, and one to find the force
        moving.state.vel = (-speed, 0, 0)
        scene.step()
    reached = overlap
    lines.append(repr(float(scene.forces.f(moving.id)[0])))
Path("forces.csv").write_text("\n".join(lines) + "\n")
