"""Show how far a run has come, and its best so far."""

import argparse
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from metaheuristics.support.errors import InputError
from retrodict.terminal import say

if TYPE_CHECKING:
    from retrodict.runs.folder import RunFolder


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", help="a run folder, or a study for its most recent run"
    )


def main(options: argparse.Namespace) -> None:
    from retrodict.runs.runner import read_record
    from retrodict.runs.storage import read_json
    from retrodict.tasks import TASKS

    folder = _folder(Path(options.path))
    running, settings = folder.is_running(), folder.settings() or {}
    progress = read_json(folder.progress_file) or {}
    say(f"{folder.path}: {'running' if running else 'not running'}")
    for name in (name for name in TASKS if name in settings):
        if record := read_record(folder, name):
            state, lines = "finished", [record.chapter.summary]
        elif progress.get("task") == name:
            state, lines = "running" if running else "stopped", progress["jobs"]
        else:
            state, lines = "not begun", []
        say("\n".join([f"{name}: {state}", *(indent(line, "  ") for line in lines)]))


def _folder(path: Path) -> "RunFolder":
    from retrodict.runs.folder import RunFolder, numbered_folders

    if RunFolder(path).settings() is not None:
        return RunFolder(path)
    folders = numbered_folders(path / "study.yaml" if path.is_dir() else path).values()
    if started := [folder for folder in folders if folder.settings() is not None]:
        return max(started, key=lambda folder: folder.study_file.stat().st_mtime)
    raise InputError(f"{path} is neither a run folder nor a study that has run beside itself.")
