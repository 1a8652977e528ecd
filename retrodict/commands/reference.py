"""Print every key that a study file can have."""

import argparse

from retrodict.terminal import say


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--schema", action="store_true", help="as JSON Schema, for an editor")


def main(options: argparse.Namespace) -> None:
    import json

    from retrodict.study.reference import reference_page, study_schema

    say(json.dumps(study_schema(), indent=1) if options.schema else reference_page().rstrip())
