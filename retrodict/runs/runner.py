"""Carrying out a study's tasks in order, skipping those whose answer is already there."""

import shutil
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from textwrap import indent
from typing import Any

import yaml

from retrodict.report.page import Chapter, chapter, write_page
from retrodict.runs.checkpoints import prepare_checkpoint, write_failures
from retrodict.runs.folder import RunFolder, numbered_folders
from retrodict.runs.identity import digest, settings_of, under
from retrodict.runs.storage import plain, read_json, write_json, write_text
from retrodict.runs.versions import versions
from retrodict.study.study import Shared, Study
from retrodict.study.task import Context, Finished
from retrodict.terminal import every, running_jobs, say, showing_compilation


@dataclass(frozen=True)
class Record:
    """A finished task, as it is stored."""

    stamp: str  # a digest of all that the answer depends on, but for the task's own budgets
    budgets: dict[str, str]
    result: dict[str, Any]
    chapter: Chapter
    versions: dict[str, str]


def read_record(folder: RunFolder, name: str) -> Record | None:
    """A task's record, if it finished in this folder and its files are still there."""
    stored = read_json(folder.record_file(name))
    if stored is None:
        return None
    record = Record(chapter=Chapter(**stored.pop("chapter")), **stored)
    whole = all((folder.path / name / file).exists() for file in record.chapter.files)
    return record if whole else None


def run_tasks(study: Study, folder: RunFolder, workers: Any) -> None:
    """Bring a claimed folder up to date. Each task's results are published as it ends."""
    settings, budgets = settings_of(study)
    others = [other for other in numbered_folders(study.path).values() if other != folder]
    records: dict[str, Record] = {}
    write_text(folder.path / "study.yaml", _resolved(study))
    for name, task in study.tasks.items():
        needs = [*Shared.model_fields, *records] if task.needs is None else task.needs
        needed = {key: record for key, record in records.items() if key in needs}
        stamp = digest(
            under(settings, name, "seed", *needs),
            [(record.stamp, record.budgets, record.result) for record in needed.values()],
        )
        record = _reuse(name, stamp, under(budgets, name), folder, others)
        if record is None:
            earlier = {key: Finished(r.result, folder.path / key) for key, r in needed.items()}
            key = task.checkpoint_key(study)
            key = stamp if key is None else digest(key, under(settings, "data", "model"))
            checkpoint = folder.checkpoint(name, key)
            idle = [other for other in others if not other.is_running()]
            prepare_checkpoint(checkpoint, [other.checkpoint(name, key) for other in idle])
            context = Context(study, folder.path / name, checkpoint, workers, earlier)
            record = _carry_out(name, stamp, under(budgets, name), context, folder)
        records[name] = record
        _publish(study, folder, records)
        cautions = [f"Caution: {caution}" for caution in record.chapter.cautions]
        say(indent("\n".join([record.chapter.summary, *cautions]), "  "))
    say(f"Report: {folder.path / 'report.html'}")


def _reuse(
    name: str, stamp: str, budgets: dict[str, str], folder: RunFolder, others: list[RunFolder]
) -> Record | None:
    for source in (folder, *others):
        record = read_record(source, name)
        if record is not None and (record.stamp, record.budgets) == (stamp, budgets):
            if source != folder:
                folder.record_file(name).unlink(missing_ok=True)
                if (source.path / name).exists():
                    shutil.copytree(source.path / name, folder.path / name, dirs_exist_ok=True)
                write_json(folder.record_file(name), asdict(record))
            say(f"{name} ({'done before' if source == folder else f'from {source.path.name}'})")
            return record
    return None


def _carry_out(
    name: str, stamp: str, budgets: dict[str, str], context: Context, folder: RunFolder
) -> Record:
    say(f"{name} (resuming)" if context.checkpoint.exists() else name)
    folder.record_file(name).unlink(missing_ok=True)
    context.folder.mkdir(exist_ok=True)
    study, start = context.study, time.perf_counter()
    with study.blaming(name), showing_compilation(), _reporting_progress(name, context, folder):
        try:
            outcome = study.tasks[name].run(context)
        finally:
            write_failures(context.checkpoint, context.folder / "failures.log")
    files = sorted(path.name for path in context.folder.glob("[!.]*"))
    text = chapter(name, outcome, files, time.perf_counter() - start)
    record = Record(stamp, budgets, plain(outcome.result), text, versions())
    write_json(folder.record_file(name), asdict(record))
    return record


def _reporting_progress(
    name: str, context: Context, folder: RunFolder
) -> AbstractContextManager[None]:
    """Keep a file up to date for `retrodict status`."""

    def report() -> None:
        jobs = [str(job) for job in running_jobs()]
        with suppress(OSError):  # a full disk is for the task to meet
            write_json(
                folder.progress_file,
                {"task": name, "journal": context.checkpoint.name, "jobs": jobs},
            )

    report()
    return every(2.0, report)


def _publish(study: Study, folder: RunFolder, records: dict[str, Record]) -> None:
    used = {name: number for r in records.values() for name, number in r.versions.items()}
    software = ", ".join(f"{name} {number}" for name, number in used.items())
    resolved = f"# Run with {software}.\n{_resolved(study)}"
    write_text(folder.path / "study.yaml", resolved)
    write_json(folder.path / "result.json", {name: r.result for name, r in records.items()})
    write_page(
        folder.path / "report.html",
        study.title,
        [record.chapter for record in records.values()],
        description=study.shared.description,
        unfinished=[name for name in study.tasks if name not in records],
        study=resolved,
    )


def _resolved(study: Study) -> str:
    """The study with every default written out, as a file that can be run."""

    def dump(section: Any) -> Any:
        return section.model_dump(mode="json", by_alias=True, exclude_none=True)

    values = dump(study.shared) | {name: dump(task) for name, task in study.tasks.items()}
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
