"""When two studies, or two tasks, are the same."""

import functools
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from retrodict.study.section import DIGESTS, Section
from retrodict.study.study import Study

Settings = dict[str, str]
"""Values as JSON by their dotted keys, with a digest in place of each file."""

_PROSE = ("title", "description")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=1)  # files are read once, so an edit during a run cannot confuse it
def settings_of(study: Study) -> tuple[Settings, Settings]:
    """What decides a study's answer, and apart from that its budgets."""
    settings = dict(_flat(_dump(study.shared), ""))
    for name, task in study.tasks.items():
        settings |= {name: "present", **dict(_flat(_dump(task), f"{name}."))}
    budget_keys = [f"{name}.{key}" for name, task in study.tasks.items() for key in task.budgets]
    budgets = under(settings, *budget_keys)
    unimportant = budgets | under(settings, *_PROSE)
    return {key: value for key, value in settings.items() if key not in unimportant}, budgets


def under(settings: Settings, *keys: str) -> Settings:
    """The settings at and below these keys."""
    prefixes = tuple(f"{key}." for key in keys)
    return {key: value for key, value in settings.items() if f"{key}.".startswith(prefixes)}


def changes(old: Settings, new: Settings) -> list[str]:
    """What differs, in words."""
    found: dict[str, str] = {}
    for key in new | old:
        before, after = old.get(key), new.get(key)
        if before == after or key.startswith(tuple(f"{parent}." for parent in found)):
            continue
        if before is None or after is None:
            found[key] = f"{key} was {'added' if before is None else 'removed'}"
        elif "sha256:" in before and "sha256:" in after:
            found[key] = f"the contents of {key} changed"
        elif "sha256:" in before + after or len(before + after) > 80:
            found[key] = f"{key} changed"
        else:
            found[key] = f"{key} changed from {before} to {after}"
    return list(found.values()) or ["the order of keys changed"]


def _dump(section: Section) -> dict[str, Any]:
    return section.model_dump(mode="json", context=DIGESTS, by_alias=True)


def _flat(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield prefix + name, "{...}"
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, json.dumps(value, ensure_ascii=False)
