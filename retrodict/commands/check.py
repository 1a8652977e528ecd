"""Validate a study, show how its data is read, and run its model once."""

import argparse
import time
from textwrap import indent
from typing import TYPE_CHECKING, Any

from metaheuristics.support.progress import track
from retrodict.commands import study_arguments
from retrodict.terminal import say, showing_compilation

if TYPE_CHECKING:
    from retrodict.study.study import Study


def arguments(parser: argparse.ArgumentParser) -> None:
    study_arguments(parser, out=False)


def main(options: argparse.Namespace) -> None:
    from retrodict.study.loading import load_study

    study = load_study(options.study, options.set)
    with showing_compilation():
        if study.shared.data is not None:
            _show("data", study.table.describe())
        for name, lines in study.check().items():
            _show(name, lines)
        if study.shared.model is not None and not study.is_stand_alone:
            _show("model", _trial(study))
    say(f"{study.path} is ready to run.")


def _trial(study: "Study") -> list[str]:
    """Run the model at the first guess, and set its outputs beside the observations."""
    import numpy as np

    problem = study.problem
    space, start = problem.parameters, time.perf_counter()
    values = space.unpack(space.start)
    point = ", ".join(f"{name} = {values[name]:.6g}" for name in space.scalars) or "the start"
    with study.blaming("model"), track("Running the model"):
        simulated = problem.simulate(space.start).reshape(len(problem.observed), -1)
    lines = [f"ran at {point}, in {time.perf_counter() - start:.2g} s"]
    observed = problem.observed.reshape(simulated.shape)
    for name, ours, theirs in zip(problem.output_names, simulated.T, observed.T, strict=True):
        failed = int((~np.isfinite(ours)).sum())
        gaps = f"; {failed} values are not finite" if failed else ""
        lines.append(f"{name}: {_span(ours)} (observed: {_span(theirs)}){gaps}")
    return lines


def _span(values: Any) -> str:
    finite = values[abs(values) < float("inf")]
    return f"{finite.min():.4g} to {finite.max():.4g}" if len(finite) else "nothing"


def _show(name: str, lines: list[str]) -> None:
    say(f"{name}\n" + indent("\n".join(lines or ["in order"]), "  "))
