"""From a file to a `Table`."""

import codecs
import csv
import io
import itertools
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from inverse.tables.cells import is_number
from inverse.tables.layout import COMMENT, Options, find_layout, split
from inverse.tables.rows import Block, parse
from inverse.tables.table import Source, Table
from metaheuristics.support.errors import InputError, unknown

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_COLUMNS = 100_000
MAX_LINE = 2**22  # characters
SAMPLE_LINES = 60
SAMPLE_SIZE = 2**17  # characters
CHUNK = 2**22  # characters
MAX_THREADS = 4


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read CSV, TSV, whitespace-separated text or an Excel workbook.

    The separator, the decimal mark and the header are found from the contents. Titles, comments,
    a row of units and empty rows are passed over. Anything ambiguous raises an InputError that
    names the line and one of these options:

    - `sheet`: of a workbook; by default the first with rows of numbers.
    - `encoding`: of a text file; by default UTF-8.
    - `separator`, `decimal`: one character each. A space means any run of spaces and tabs.
    - `header`: the number of the line that names the columns, or 0 if none does.
    - `columns`: names for all the columns, in place of the file's own.
    - `skip`: numbers of lines to leave out.
    - `missing`: marks for a missing value, beyond the usual ones.
    - `date_format`: such as "%d/%m/%Y".
    - `transposed`: each line is a column. `header` and `skip` then count cells along the lines.
    """
    blocks = _blocks(Path(path), Options(**options))
    if (first := next(blocks, None)) is not None:
        # Blocks are parsed, and their text let go, while later ones are still being read.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as threads:
            frame = pd.concat(threads.map(parse, itertools.chain([first], blocks)))
        if not frame.empty:
            return Table(frame, first.source)
    raise InputError(f"{path} holds no rows of data.")


def read_chunks(path: str | os.PathLike[str], **options: Any) -> Iterator[Table]:
    """Read a table as `read_table` does, but some megabytes at a time."""
    empty = True
    for block in _blocks(Path(path), Options(**options)):
        if len(frame := parse(block)):
            empty = False
            yield Table(frame, block.source)
    if empty:
        raise InputError(f"{path} holds no rows of data.")


def _blocks(path: Path, options: Options) -> Iterator[Block]:
    with _open(path, options) as (file, sheet):
        source, line = None, 1
        if options.transposed:
            file = _transposed(file, path, "\t" if sheet else options.separator)
            options = replace(options, separator="\t")
        for text in _whole_lines(file, path):
            text = _blank_lines(text, [number - line for number in options.skip])
            source = source or _examine(text, path, sheet, options)
            above = max(source.layout.start - line, 0)
            yield (block := Block(text.split("\n", above)[-1], line + above, source))
            line = block.first + block.lines


@contextmanager
def _open(path: Path, options: Options) -> Iterator[tuple[TextIO, str | None]]:
    try:
        if path.suffix.lower() in WORKBOOKS:
            yield _sheet_as_csv(path, options.sheet)
        else:
            utf8 = _codec(options.encoding) == "utf-8"
            with path.open(encoding="utf-8-sig" if utf8 else options.encoding) as file:
                yield file, None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {options.encoding} text ({error}). Save it as UTF-8, or set "
            "`encoding`: cp1252 for Windows in Western Europe, or utf-16 for 'Unicode text'."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from error


def _codec(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"Unknown `encoding` {encoding!r}. Try utf-8, cp1252 or utf-16.") from None


def _sheet_as_csv(path: Path, sheet: str | None) -> tuple[TextIO, str]:
    """A sheet as text with one line per row, so that one set of rules reads every table."""
    with path.open("rb") as file:
        try:
            sheets = pd.read_excel(file, None, header=None, dtype=object, keep_default_na=False)
        except Exception as error:  # each engine has errors of its own
            raise InputError(f"Cannot read {path} ({error}). Save it as .xlsx or CSV.") from error
    if sheet is None:
        sheet = max(sheets, key=lambda name: min(_rows_with_numbers(sheets[name]), 2))
    if sheet not in sheets:
        raise unknown(f"sheet of {path.name}", sheet, sheets)
    cells = sheets[sheet].map(lambda cell: " ".join(str(cell).split()))
    return io.StringIO(
        cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    ), sheet


def _transposed(file: TextIO, path: Path, separator: str | None) -> TextIO:
    lines = [line.strip("\n") for line in file if line.strip() and not re.match(COMMENT, line)]
    if separator is None:
        first = "".join(lines[:1]).strip()
        is_spaced = re.search(r"[^\s,]\s+[-+.\d]", first)
        separator = ";" if ";" in first else " " if is_spaced else ","
    series = [split(line, separator) for line in lines]
    if len(lengths := set(map(len, series))) > 1:
        raise InputError(f"The lines of {path} have from {min(lengths)} to {max(lengths)} cells.")
    turned = io.StringIO()
    csv.writer(turned, delimiter="\t", lineterminator="\n").writerows(zip(*series, strict=True))
    turned.seek(0)
    return turned


def _rows_with_numbers(sheet: pd.DataFrame) -> int:
    return sum(any(is_number(str(cell)) for cell in row) for row in sheet.head(200).to_numpy())


def _whole_lines(file: TextIO, path: Path) -> Iterator[str]:
    """Whole lines, never cut inside a quoted cell."""
    while text := file.read(CHUNK):
        text += (rest := file.readline(MAX_LINE))
        if len(rest) == MAX_LINE:
            raise InputError(f"{path} has a line of over {MAX_LINE:,} characters.")
        if "\0" in text:
            raise InputError(f"{path} is not a text table. If it is UTF-16, set `encoding`.")
        if '"' in text and text.count('"') % 2:
            for _, line in zip(range(1000), file, strict=False):
                text += line
                if line.count('"') % 2:
                    break
        yield text if text.endswith("\n") else text + "\n"


def _blank_lines(text: str, indices: list[int]) -> str:
    if not indices:
        return text
    unwanted = set(indices)
    return "\n".join("" if i in unwanted else line for i, line in enumerate(text.split("\n")))


def _examine(text: str, path: Path, sheet: str | None, options: Options) -> Source:
    """Find the layout from the lines up to some way into the data."""
    lines, numeric, sample = [], 0, io.StringIO(text[:MAX_LINE])
    for line in sample:
        lines.append(line.rstrip("\n"))
        numeric += bool(re.search(r"\d", line)) and not re.match(COMMENT, line)
        if max(map(line.count, ",;\t|")) >= MAX_COLUMNS:
            raise InputError(f"{path} has over {MAX_COLUMNS:,} columns.")
        enough = numeric >= SAMPLE_LINES or (numeric >= 6 and sample.tell() > SAMPLE_SIZE)
        if (enough and len(lines) > (options.header or 0)) or len(lines) > 5000:
            break
    known = options if sheet is None else replace(options, separator="\t")
    layout = find_layout(lines, known)
    if layout is None:
        raise InputError(f"{path} holds no rows of data.")
    if options.columns is not None and len(options.columns) != len(layout.names):
        raise InputError(
            f"{path} has {len(layout.names)} columns, but `columns` names {len(options.columns)}."
        )
    return Source(path, sheet, layout, options)
