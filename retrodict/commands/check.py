"""Validate a study, show how its data is read, and run its model once."""

import argparse
from textwrap import indent

from retrodict.commands import study_arguments
from retrodict.terminal import say, showing_compilation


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
    say(f"{study.path} is ready to run.")


def _show(name: str, lines: list[str]) -> None:
    say(f"{name}\n" + indent("\n".join(lines or ["in order"]), "  "))
