"""Random structures, and whether faultdiagnosistoolbox sees them as we do."""

import numpy as np

from inverse.faults import Structure


def random_model(rng):
    """A structure in which each equation has an unknown, and each fault an equation of its own."""
    equations, unknowns = rng.integers(3, 16, 2)
    holds = rng.random((equations, unknowns)) < rng.uniform(0.02, 0.25)
    holds[np.arange(equations), rng.integers(unknowns, size=equations)] = True
    faulty = rng.permutation(equations)[: rng.integers(1, equations + 1)]
    return Structure(
        {f"e{k}": [f"x{j}" for j in np.flatnonzero(row)] for k, row in enumerate(holds)},
        {f"f{k}": f"e{k}" for k in faulty},
    )


def agrees_with_toolbox(ours):
    import faultdiagnosistoolbox as toolbox

    X = ours.biadjacency.astype(np.int64)
    F = np.equal.outer(ours.equations, ours.fault_equations).astype(np.int64)
    model = toolbox.DiagnosisModel(
        {"type": "MatrixStruc", "X": X, "F": F, "Z": [], "f": ours.faults}
    )
    theirs, (under, just, over) = toolbox.dmperm.GetDMParts(X), ours.decomposition

    def rows(block):
        return sorted(ours.equations.index(name) for name in block.equations)

    return (
        (rows(under), rows(over)) == (list(theirs.Mm.row), list(theirs.Mp.row))
        and sorted(map(rows, just)) == sorted(list(block.row) for block in theirs.M0)
        and ours.detectable == model.DetectabilityAnalysis()[0]
        and np.array_equal(~ours.isolability, model.IsolabilityAnalysis())
        and ours.redundancy == model.Redundancy()
    )
