import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inverse.faults import Plant, Structure
from tests.inverse.faults.random_models import agrees_with_toolbox, random_model


def test_random_models_agree_with_faultdiagnosistoolbox():
    pytest.importorskip("faultdiagnosistoolbox")
    rng = np.random.default_rng(0)
    assert all(agrees_with_toolbox(random_model(rng)) for _ in range(60))


@given(st.integers(0, 10**6))
def test_spare_equations_are_those_that_generic_numbers_make_dependent(seed):
    rng = np.random.default_rng(seed)
    structure = random_model(rng)
    matrix = structure.biadjacency * rng.normal(size=structure.biadjacency.shape)
    rank = np.linalg.matrix_rank(matrix)
    ranks = [np.linalg.matrix_rank(np.delete(matrix, k, axis=0)) for k in range(len(matrix))]
    under, just, over = structure.decomposition
    assert over.equations == [
        e for e, r in zip(structure.equations, ranks, strict=True) if r == rank
    ]
    solved = set()
    for block in (over, *reversed(just), under):
        solved |= set(block.unknowns)
        rows = np.isin(structure.equations, block.equations)
        assert (
            set(np.compress(structure.biadjacency[rows].any(axis=0), structure.unknowns)) <= solved
        )


def test_a_chain_of_tanks_and_the_sensors_that_would_help():
    A = [[-1, 0, 0], [1, -1, 0], [0, 1, -1]]
    names = ["first", "second", "third"]
    structure = Structure.of(Plant(A, [1, 0, 0], [0, 1, 0], Ef=np.eye(3), faults=names))
    assert structure.detectable == ["first", "second"]
    assert structure.groups == [("first", "second")]
    last, first = structure.sensors()
    assert (last.unknown, last.detects) == ("x3", ["third"])
    assert first == ("x1", [], [("first", "second")])
    assert "Not detectable: third" in repr(structure)
    assert len(structure.plot().axes) == 2
