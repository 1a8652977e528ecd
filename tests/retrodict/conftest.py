import json
from pathlib import Path

import pytest

from retrodict.cli import main

DECAY = """\
data: {file: decay.csv, inputs: [t], observed: [y]}
model: a * exp(-k * t)
parameters:
  a: [0, 10]
  k: [1e-3, 10]
calibrate: {}
"""


class Desk:
    """A user's folder with a study in it, and their terminal."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.write("decay.csv", "t,y\n0,2\n1,1\n2,0.5\n3,0.25\n")
        self.write("study.yaml", DECAY)

    def write(self, name, text):
        Path(name).write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = Path(name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def __call__(self, *words, status=0):
        """Run a command, and return all that it printed."""
        returned = main(words)
        printed = "".join(self._capsys.readouterr())
        assert returned == status, printed
        return printed

    def result(self, folder="runs/study-001"):
        return json.loads(Path(folder, "result.json").read_text(encoding="utf-8"))


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Desk(capsys)
