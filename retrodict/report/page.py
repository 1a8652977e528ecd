"""From blocks to one HTML file that needs no other."""

import base64
import functools
import io
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from metaheuristics.support.files import replacing
from retrodict.report.blocks import Caution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from retrodict.study.task import Outcome

MAX_ROWS = 200
MAX_VECTOR_POINTS = 3000  # beyond this, marks are drawn as pixels to keep the page small


@dataclass(frozen=True)
class Chapter:
    """One task's part of a report, in a form that can be stored."""

    name: str
    summary: str
    cautions: list[str]
    html: str
    files: list[str]
    seconds: float | None


def chapter(
    name: str, outcome: "Outcome", files: Sequence[str] = (), seconds: float | None = None
) -> Chapter:
    """Render a task's blocks."""
    html = _templates().get_template("blocks.html").render(blocks=outcome.blocks, limit=MAX_ROWS)
    cautions = [block.text for block in outcome.blocks if isinstance(block, Caution)]
    return Chapter(name, outcome.summary, cautions, html, list(files), seconds)


def write_page(path: Path, title: str, chapters: Sequence[Chapter], **extras: Any) -> None:
    """Write chapters as a page. `extras` may give a description, unfinished tasks and the study."""
    page = _templates().get_template("page.html").render(title=title, chapters=chapters, **extras)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def write_report(path: Path, title: str, outcomes: "Mapping[str, Outcome]") -> None:
    """Write the report of work that was done outside a study."""
    write_page(path, title, [chapter(name, outcome) for name, outcome in outcomes.items()])


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "image": _image, "kind": lambda b: type(b).__name__}
    environment.tests["figures"] = lambda value: isinstance(value, numbers.Real | None)
    return environment


def _cell(value: object) -> str:
    if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
        return "–"
    if str(value) in ("True", "False") and not isinstance(value, str):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}" if abs(int(value)) > 9999 else str(value)
    return f"{value:.5g}" if isinstance(value, numbers.Real) else str(value)


def _image(figure: "Figure") -> str:
    """The figure as the address of an image, inside which no script can run."""
    for axes in figure.axes:
        if _points(axes) > MAX_VECTOR_POINTS:
            for artist in (*axes.lines, *axes.collections):
                artist.set_rasterized(True)
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def _points(axes: Any) -> int:
    paths = [line.get_path() for line in axes.lines]
    offsets = 0
    for marks in axes.collections:
        if hasattr(marks, "get_coordinates"):  # a mesh, whose paths are slow to list
            offsets += marks.get_coordinates().size
        else:
            paths += marks.get_paths()
            offsets += len(marks.get_offsets())
    return offsets + sum(map(len, paths))
