"""A task's journal, before and after the task has the use of it."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

from metaheuristics.execution.journal import Journal, read_journal
from metaheuristics.support.errors import InputError, RunError
from metaheuristics.support.files import replacing
from retrodict.runs.storage import write_text

_SQLITE = b"SQLite format 3"


def prepare_checkpoint(own: Path, stamp: str, earlier: list[Path]) -> None:
    """Make a checkpoint ready to resume, starting it from an earlier folder's if it is new."""
    source = own if own.exists() else next(filter(Path.is_file, earlier), None)
    if source is None:
        return
    if not _is_journal(source):
        if source != own:
            with replacing(own) as draft:
                shutil.copyfile(source, draft)
        return
    ...
