"""A task's checkpoint, before and after the task has the use of it."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

from metaheuristics.support.errors import InputError, RunError
from metaheuristics.support.files import replacing
from retrodict.runs.storage import write_text


def prepare_checkpoint(own: Path, earlier: list[Path]) -> None:
    """Make a checkpoint ready to resume. A new one starts as a copy of an earlier folder's."""
    from metaheuristics.execution.journal import Journal

    if not own.exists() and (source := next(filter(Path.is_file, earlier), None)):
        for suffix in ("-wal", ""):  # a killed run's last entries are in SQLite's log
            with suppress(FileNotFoundError), replacing(f"{own}{suffix}") as draft:
                shutil.copyfile(f"{source}{suffix}", draft)
        if _is_journal(own):
            with closing(Journal(own)) as journal:
                journal.settings.pop("batch_size", None)  # that was the other run's choice
    if _is_journal(own):
        with closing(Journal(own)) as journal:
            # The folder vouches for the runs. The journal's own digest of code would also change
            # with an upgrade, or a move to another machine.
            journal.settings.pop("identity", None)


def close_checkpoint(checkpoint: Path, log: Path) -> None:
    """Write out what a journal's failed runs said, and remove it if it holds no work."""
    from metaheuristics.execution.journal import Journal

    if not _is_journal(checkpoint):
        return
    with suppress(InputError, RunError, OSError):  # the task's own error matters more
        with closing(Journal(checkpoint)) as journal:
            failures = journal.query("SELECT failure FROM evaluations WHERE failure IS NOT NULL")
            has_work = len(journal) or bytes in map(type, journal.settings.values())
        if failures:
            write_text(log, "\n".join(f"{text}\n" for (text,) in failures))
        if not has_work:
            checkpoint.unlink()


def _is_journal(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"
