"""A trainer's state on disk, as NumPy arrays without pickle."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from metaheuristics.support.errors import InputError
from metaheuristics.support.files import replacing
from nn_da.networks.training.trainer import State

VERSION = 1
GROUPS = ("memory", "best_memory")


class Checkpoint:
    """One training's file. `identity` stands for its data and settings."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stored = self._read() if path.exists() else {}

    def seed(self, otherwise: int) -> int:
        """The seed with which the stored training began."""
        return int(self._stored.get("seed", otherwise))

    def load(self, identity: str) -> State | None:
        if not self._stored:
            return None
        if self._stored["identity"] != identity:
            raise InputError(
                f"{self.path} is the checkpoint of a training with other data, settings or seed. "
                "Give another path, or delete the file to start again."
            )
        fields: dict[str, Any] = {
            name: array if array.ndim else array.item()
            for name, array in self._stored.items()
            if name in State.__dataclass_fields__
        }
        for group in GROUPS:
            fields[group] = {
                name.removeprefix(f"{group}."): array
                for name, array in self._stored.items()
                if name.startswith(f"{group}.")
            }
        fields["history"] = [(int(epoch), error) for epoch, error in fields["history"].tolist()]
        return State(**fields)

    def save(self, state: State, identity: str, seed: int) -> None:
        arrays: dict[str, Any] = vars(state) | {
            "version": VERSION,
            "identity": identity,
            "seed": seed,
        }
        for group in GROUPS:
            arrays |= {f"{group}.{name}": array for name, array in arrays.pop(group).items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    def _read(self) -> dict[str, np.ndarray]:
        try:
            with np.load(self.path, allow_pickle=False) as arrays:
                if arrays["version"] == VERSION and "identity" in arrays:
                    return dict(arrays)
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            pass
        raise InputError(
            f"{self.path} exists, but is not a training checkpoint that this release can read. "
            "Give another path."
        )
