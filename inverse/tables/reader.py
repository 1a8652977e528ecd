"""From a file to a `Table`."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from inverse.tables.cells import MISSING
from inverse.tables.layout import COMMENT, Options, find_layout, split
from inverse.tables.table import Source, Table
from metaheuristics.support.errors import InputError, unknown

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_COLUMNS = 100_000
MAX_LINE = 2**22  # characters
SAMPLE_LINES = 60
CHUNK = 2**23  # characters


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read CSV, TSV, whitespace-separated text or an Excel workbook.

    The separator, the decimal mark and the header are found from the contents. Titles, comments,
    a row of units and empty rows are passed over. Anything ambiguous raises an InputError that
    names the line and one of these options:

    - `sheet`: of a workbook; by default the first that is not empty.
    - `encoding`: of a text file; by default UTF-8.
    - `separator`, `decimal`: one character each. A space means any run of spaces and tabs.
    - `header`: the number of the line that names the columns, or 0 if none does.
    - `columns`: names for all the columns, in place of the file's own.
    - `skip`: numbers of lines to leave out.
    - `missing`: marks for a missing value, beyond the usual ones.
    - `date_format`: such as "%d/%m/%Y".
    """
    chunks = list(read_chunks(path, **options))
    if len(chunks) == 1:
        return chunks[0]
    return Table(pd.concat([chunk.frame for chunk in chunks]), chunks[0].source)


def read_chunks(path: str | os.PathLike[str], **options: Any) -> Iterator[Table]:
    """Read a table as `read_table` does, but some megabytes at a time."""
    stated, path = Options(**options), Path(path)
    with _open(path, stated) as (file, sheet):
        source, line, empty = None, 1, True
        for text in _blocks(file, path):
            text = _blank_lines(text, [number - line for number in stated.skip])
            source = source or _examine(text, path, sheet, stated)
            above = max(source.layout.start - line, 0)
            body = text.split("\n", above)[-1]
            frame = _parse(body, line + above, source)
            line += text.count("\n")
            if len(frame):
                empty = False
                yield Table(frame, source)
    if empty:
        raise InputError(f"{path} holds no rows of data.")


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
        sheet = next((name for name, cells in sheets.items() if cells.size), next(iter(sheets)))
    if sheet not in sheets:
        raise unknown(f"sheet of {path.name}", sheet, sheets)
    cells = sheets[sheet].map(lambda cell: " ".join(str(cell).split()))
    return io.StringIO(
        cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    ), sheet


def _blocks(file: TextIO, path: Path) -> Iterator[str]:
    """Whole lines, never cut inside a quoted cell."""
    while text := file.read(CHUNK):
        text += (rest := file.readline(MAX_LINE))
        if len(rest) == MAX_LINE:
            raise InputError(f"{path} has a line of over {MAX_LINE:,} characters.")
        if "\0" in text:
            raise InputError(f"{path} is not a text table. If it is UTF-16, set `encoding`.")
        if text.count('"') % 2:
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
    lines, numeric = [], 0
    for line in io.StringIO(text[:MAX_LINE]):
        lines.append(line.rstrip("\n"))
        numeric += bool(re.search(r"\d", line)) and not re.match(COMMENT, line)
        if max(map(line.count, ",;\t|")) >= MAX_COLUMNS:
            raise InputError(f"{path} has over {MAX_COLUMNS:,} columns.")
        if (numeric >= SAMPLE_LINES and len(lines) > (options.header or 0)) or len(lines) > 5000:
            break
    known = options if sheet is None else Options(**{**vars(options), "separator": "\t"})
    layout = find_layout(lines, known)
    if layout is None:
        raise InputError(f"{path} holds no rows of data.")
    if options.columns is not None and len(options.columns) != len(layout.names):
        raise InputError(
            f"{path} has {len(layout.names)} columns, but `columns` names {len(options.columns)}."
        )
    return Source(path, sheet, layout, options)


def _parse(text: str, first: int, source: Source) -> pd.DataFrame:
    """The rows of a block whose first line is `first`, indexed by their lines."""
    layout, width = source.layout, len(source.layout.names)
    text = _without_comments(text, source)
    try:
        frame = _read_csv(text, width, source)
    except pd.errors.ParserError:
        frame = _read_csv(_trimmed(text, first, source), width, source)
    if len(frame) == text.count("\n"):
        frame.index = pd.RangeIndex(first, first + len(frame))
    else:
        frame.index = pd.Index([line for line, _ in _records(text, first, source)])
    doubtful = frame.index[frame[width - 1].isna()]
    if layout.separator != " ":
        doubtful = doubtful[frame.loc[doubtful].isna().all(axis=1)]
    if doubtful.empty:
        return frame
    lines = text.split("\n")
    cells = {line: split(lines[line - first], layout.separator) for line in doubtful}
    for line, row in cells.items():
        # Between spaces, nothing shows which cell was left out.
        if layout.separator == " " and 0 < len(row) < width:
            raise _wrong_width(source, line, len(row))
    return frame.drop([line for line, row in cells.items() if not any(row)])


def _read_csv(text: str, width: int, source: Source) -> pd.DataFrame:
    layout = source.layout
    # pandas takes the width from the first row, and would drop cells to make it fit the names.
    ruler = layout.separator.join(["0"] * width) + "\n"
    return pd.read_csv(
        io.BytesIO((ruler + "\n" + text).encode()),
        sep=r"\s+" if layout.separator == " " else layout.separator,
        decimal=layout.decimal,
        header=0,
        names=range(width),
        dtype=dict.fromkeys(layout.wordy + layout.verbatim, str),
        na_values=[*MISSING, *map(str, source.options.missing)],
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    ).iloc[1:]


def _without_comments(text: str, source: Source) -> str:
    def blank(comment: re.Match[str]) -> str:
        layout = source.layout
        is_row = len(split(comment[0], layout.separator)) == len(layout.names) > 1
        is_label = 0 in layout.wordy and re.match(r"#\d", comment[0])
        return comment[0] if is_row and is_label else ""

    if not any(mark in text for mark in ("#", "!", "%", "//")):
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
