"""Splitting lines of data into cells, once the layout is known."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from inverse.tables.layout import COMMENT, split
from inverse.tables.table import Source
from metaheuristics.support.errors import InputError

CHECKED_ONE_BY_ONE = 1000  # rows that end in a gap


@dataclass
class Block:
    """Whole lines of a file, starting with line number `first`."""

    text: str
    first: int
    source: Source

    @cached_property
    def lines(self) -> int:
        # Several times quicker than str.count.
        return int(np.count_nonzero(np.frombuffer(self.text.encode(), np.uint8) == ord("\n")))


def parse(block: Block) -> pd.DataFrame:
    """The rows of a block, indexed by their lines."""
    first, source = block.first, block.source
    layout, width = source.layout, len(source.layout.names)
    text = _without_comments(block.text, source)
    try:
        frame = _read_csv(text, width, source)
    except pd.errors.ParserError:
        frame = _read_csv(_trimmed(text, first, source), width, source)
    if len(frame) == block.lines:
        frame.index = pd.RangeIndex(first, first + len(frame))
    else:
        frame.index = pd.Index([line for line, _ in _records(text, first, source)])
    doubtful = frame.index[frame[width - 1].isna()]
    if layout.separator != " ":
        doubtful = doubtful[frame.loc[doubtful].isna().all(axis=1)]
    elif len(doubtful) > CHECKED_ONE_BY_ONE and _words(text) == frame.size and '"' not in text:
        return frame
    if doubtful.empty:
        return frame
    lines = text.split("\n")
    cells = {line: split(lines[line - first], layout.separator) for line in doubtful}
    for line, row in cells.items():
        # Between spaces, nothing shows which cell was left out.
        if layout.separator == " " and 0 < len(row) < width:
            raise _wrong_width(source, line, len(row))
    return frame.drop([line for line, row in cells.items() if not any(row)])


def _words(text: str) -> int:
    inked = np.frombuffer(text.encode(), np.uint8) > ord(" ")
    return int(np.count_nonzero(inked[:-1] > inked[1:]))


def _read_csv(text: str, width: int, source: Source) -> pd.DataFrame:
    layout = source.layout
    # pandas takes the width from the first row, and would drop cells to make it fit the names.
    ruler = layout.separator.join(map(str, range(width))) + "\n"
    dated = layout.iso_dates if source.options.date_format is None else []
    return pd.read_csv(
        io.BytesIO((ruler + "\n" + text).encode()),
        sep=r"\s+" if layout.separator == " " else layout.separator,
        decimal=layout.decimal,
        header=0,
        names=range(width),
        dtype=dict.fromkeys(layout.wordy + layout.verbatim, str) or None,
        na_values=list(source.options.marks),
        parse_dates=dated,
        date_format="ISO8601",
        keep_default_na=False,
        skipinitialspace=" " in text,  # it slows the parser by a fifth
        skip_blank_lines=False,
        low_memory=False,
    ).iloc[1:]


def _without_comments(text: str, source: Source) -> str:
    def blank(comment: re.Match[str]) -> str:
        layout = source.layout
        is_row = len(split(comment[0], layout.separator)) == len(layout.names) > 1
        is_label = 0 in layout.wordy and re.match(r"#\d", comment[0])
        return comment[0] if is_row and is_label else ""

    if not any(mark in text for mark in "#!%`") and ("/" not in text or "//" not in text):
        return text
    return re.sub(rf"(?m)^{COMMENT}.*", blank, text)


def _records(text: str, first: int, source: Source) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line it starts on: slow, for text in which rows and lines differ."""
    separator = source.layout.separator
    lines = text.split("\n")[:-1]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line = first
    for cells in reader:
        if cells and cells[-1].endswith("\n") and reader.line_num == len(lines):
            raise InputError(f"{source.where(line)}: a quotation mark is never closed.")
        yield line, cells
        line = first + reader.line_num


def _trimmed(text: str, first: int, source: Source) -> str:
    """The text without empty cells and comments beyond the last column. Other cells there are
    an error."""
    width, output = len(source.layout.names), io.StringIO()
    writer = csv.writer(output, delimiter=source.layout.separator, lineterminator="\n")
    for line, cells in _records(text, first, source):
        beyond = "".join(cells[width:]).strip()
        if beyond and not re.match(COMMENT, beyond):
            raise _wrong_width(source, line, len(cells))
        writer.writerow(cells[:width])
    return output.getvalue()


def _wrong_width(source: Source, line: int, count: int) -> InputError:
    return InputError(
        f"{source.where(line)} has {count} cells, but the table has {len(source.layout.names)} "
        "columns. Correct the line (write NaN for a gap), or list it under `skip`."
    )
