"""CSV, TSV and plain text files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from schemas.files import FileOptions
from schemas.problem import Refusal
from schemas.settings import settings, within_limit
from service.base.wording import quoted
from workers.readers.grid import (
    HEAD_ROWS,
    Header,
    extent,
    find_header,
    grid_batches,
    is_number,
    without_filler,
    without_total,
)
from workers.readers.names import expected
from workers.readers.table import CHUNK_BYTES, Rows, Table, Target, key, may_hold, rows_per_chunk
from workers.readers.text_files import bytes_read, lines_of, open_text, report_on

_DELIMITERS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}
"""In the order that settles a tie: a comma may be a decimal mark."""
_SAMPLE = 2**21
_UNREAD = {
    "ARFF": r"(?i)(%.*\s+|\s)*+@relation\s",
    "fastText": r"(__label__\S+\s.*\s+){2}|__label__\S+\s.*\s*$",
    "SVMlight or LIBSVM": r"(#.*\s+)*+([-+\d.,]*( +(qid|\d+):[-+\d.eE]+)++ *(#.*)?(\s+|$)){2}",
}

csv.field_size_limit(CHUNK_BYTES)


@dataclass(frozen=True)
class _Source:
    path: Path
    encoding: str
    dialect: dict[str, Any] | None
    """Arguments of `csv.reader`, or None when each line is one cell."""
    header: Header
    width: int
    """Cells in a row, with any empty ones after the last column."""
    wary: bool
    """A TSV's quotes may be the texts' own, so one must not swallow what look like rows."""


def open_delimited(path: Path, suffix: str, options: FileOptions, target: Target) -> Table:
    report = report_on(path, options.encoding, target)
    encoding = report["encoding"]
    with open_text(path, encoding) as file:
        sample = file.read(_SAMPLE) + file.readline(CHUNK_BYTES - _SAMPLE)
    lines = list(islice(io.StringIO(sample, newline=""), 20 * HEAD_ROWS))
    for name, pattern in _UNREAD.items():
        if options.header_row is None and re.match(pattern, sample):
            raise Refusal(
                f"The file is in the format of {name}, which is not read. Save it as CSV or JSON Lines, or sparse "
                "vectors with scipy.sparse.save_npz."
            )
    delimiter = options.delimiter or _find_delimiter(lines, suffix, options)
    report["format"] = "tsv" if delimiter == "tab" else "csv"
    if delimiter:
        dialect = _dialect(lines, delimiter, options)
        head = _head(lines, dialect, options)
        header = find_header(head, options)
        width = max(len(header.names), *map(len, head[header.skip : header.skip + 1]), 0)
        report["delimiter"] = delimiter
    else:
        dialect, width, report["format"] = None, 1, "txt"
        has_header = bool(lines) and key(lines[0]) in expected(options)
        name = lines[0].strip() if has_header else "text"
        header = Header([name], int(has_header) if options.header_row is None else options.header_row, [])
    if path.stat().st_size > 2 * settings().max_items and not encoding.lower().startswith(
        ("utf-16", "utf-32")
    ):
        within_limit("max_items", _least_rows(path) - header.skip, "Rows in the file, at least")
    wary = options.quoted is None and delimiter == "tab" and not _quotes_everything(lines)
    source = _Source(path, encoding, dialect, header, width, wary)
    is_even = delimiter and not (delimiter == "space" and re.search(r"  |\t|^ | \r?$", sample, re.MULTILINE))
    is_numeric = is_even and 2 * len(re.findall(r"\d", sample[-(2**15) :])) > 2**15
    read = _quick_batches if is_numeric else _careful_batches
    report["notes"] += header.notes
    return Table(header.names, lambda: without_total(read(source), report["notes"]), report, is_sheet=True)


def _least_rows(path: Path) -> int:
    """Lines that are neither empty nor within quotes. Parsing as many rows as the limit would take minutes."""
    rows = quotes = 0
    with path.open("rb") as file:
        while len(codes := np.frombuffer(file.read(2**22), np.uint8)):
            ends, marks = np.flatnonzero(codes == ord("\n")), np.flatnonzero(codes == ord('"'))
            outside = (quotes + np.searchsorted(marks, ends)) % 2 == 0
            rows += int((outside & (np.diff(ends, prepend=-3) > 2)).sum())
            quotes += len(marks)
    return rows


def _head(lines: list[str], dialect: dict[str, Any], options: FileOptions) -> list[list[str]]:
    return list(islice(_split(lines, dialect | {"strict": False}), HEAD_ROWS + (options.header_row or 0)))


def _split(lines: Iterable[str], dialect: dict[str, Any] | None) -> Iterator[list[str]]:
    if dialect is None:
        return ([line.rstrip("\r\n")] if line.strip() else [] for line in lines)
    if dialect["delimiter"] == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, **dialect)


def _find_delimiter(lines: list[str], suffix: str, options: FileOptions) -> str | None:
    """The delimiter that brings out usual names, or else even rows. None for a text file of plain lines."""
    known = expected(options)
    scores = {}
    in_prose: set[str] = set()
    for name, delimiter in _DELIMITERS.items():
        if lines and lines[0].strip('\r\n"') == f"sep={delimiter}":
            return name
        rows = [
            row
            for row in _head(lines, {"delimiter": delimiter, "skipinitialspace": True}, options)
            if extent(row)
        ]
        width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        names = max((sum(key(cell) in known for cell in row) for row in rows[:20] if len(row) > 1), default=0)
        evenness = count / len(rows) if width > 1 else 0
        last = [cell for row in rows[-20:] for cell in row if cell]
        is_matrix = width > 1 and all(is_number(cell) for row in rows[-3:] for cell in row if cell)
        # Prose holds spaces and commas too, so those need more to show for them.
        if name == "space":
            is_aligned = 2 * sum("  " in line.strip() for line in lines[:100]) > len(lines[:100])
            is_numeric = 2 * sum(map(is_number, last)) > len(last)
            names, plausible = 0, is_matrix or (evenness > 0.8 and (is_numeric or is_aligned))
        elif name == "tab" and rows and re.fullmatch(r"\s*([-+\d.?]+ +){3,}[-+\d.?]+\s*", rows[-1][0]):
            plausible = False  # a table aligned by spaces, with a tab before its last column
        elif (
            name != "tab"
            and not is_matrix
            and len(rows) > 1
            and _is_one_column(lines, rows, delimiter, known)
        ):
            plausible, in_prose = False, {*in_prose, name}
        elif suffix == ".txt":
            is_headed = names > 1 or (names == 1 and evenness > 0.8 and f"{delimiter} " not in lines[0])
            plausible = is_matrix or is_headed or (name == "tab" and evenness > 0.8)
        else:
            plausible = bool(names) or evenness > 0.5
        if plausible:
            scores[name] = (names, round(evenness, 1))
    if scores:
        return max(scores, key=scores.__getitem__)
    return {".txt": None, ".tsv": "tab"}.get(suffix, "tab" if "," in in_prose else ",")


def _is_one_column(lines: list[str], rows: list[list[str]], delimiter: str, known: set[str]) -> bool:
    """Whether a lone cell stands right above lines in which the mark has a space after it, as in prose."""
    is_headed = any(key(cell) in known for cell in rows[1]) or not lines[1].strip()
    marks = "".join(lines[1:100])
    is_prose = 0 < marks.count(delimiter) == marks.count(f"{delimiter} ")
    return len(rows[0]) == 1 and is_prose and not is_headed and not any(map(is_number, rows[-1]))


def _dialect(lines: list[str], name: str, options: FileOptions) -> dict[str, Any]:
    delimiter = _DELIMITERS[name]
    dialect: dict[str, Any] = {"delimiter": delimiter, "strict": True}
    head = _head(lines, dialect, options)
    # Spaces after the delimiter are layout only if the header has them too. Otherwise they are the text's own.
    first = head[max(find_header(head, options).skip - 1, 0)] if name != "space" else []
    if name == "space" or (len(first) > 1 and all(cell.startswith(" ") for cell in first[1:] if cell)):
        dialect["skipinitialspace"] = True
    if not (_has_quoting(lines, dialect) if options.quoted is None else options.quoted):
        dialect["quoting"] = csv.QUOTE_NONE
    return dialect


def _swallows_rows(text: str, width: int, delimiter: str = "\t") -> bool:
    """Whether the lines on which a row starts and ends would each be a whole row. An indented line is none."""
    if "\n" not in text or width < 2:
        return False
    first, *_, last = text.split("\n")
    return first.count(delimiter) == last.count(delimiter) == width - 1 and not last.startswith(delimiter)


def _quotes_everything(lines: list[str]) -> bool:
    """As a program shows that puts quotes around each name in the header."""
    return bool(re.fullmatch(r'("[^"\n]*"[^"\w]*)+', next(filter(str.strip, lines), "")))


def _has_quoting(lines: list[str], dialect: dict[str, Any]) -> bool:
    """Many programs write TSV with no quoting at all, so that a quote is the text's own."""
    delimiter, filled, sample = dialect["delimiter"], list(filter(str.strip, lines)), "".join(lines)
    if '"' not in sample:
        return True
    is_tsv, is_even = delimiter == "\t", len({line.count(delimiter) for line in filled}) == 1
    try:
        rows = list(csv.reader(lines, **dialect))
    except csv.Error as error:
        return not (is_tsv and (is_even or "expected after" in str(error)))
    # Each line is a whole row, but two stray quotes would make one of several.
    width = max(map(len, rows))
    spans = [text for row in rows if _swallows_rows(text := delimiter.join(row), width, delimiter)]
    if not spans or _quotes_everything(lines):
        return True
    if is_tsv and is_even and '""' not in sample:
        return False
    is_escaped = re.search(rf'(?m)(^|{re.escape(delimiter)})"[^"\n]*""', sample)
    if not is_tsv and (is_escaped or not (is_even and delimiter in filled[0])):
        return True
    raise Refusal(
        f"The quote before {quoted(spans[0])} takes in lines that look like rows. Set `quoted` to false if quotes "
        "are the texts' own, or to true.",
        field="quoted",
    )


def _careful_batches(source: _Source, done: int = 0) -> Iterator[Rows]:
    """The rows after row `done`, by the standard library, which minds stray quotes and takes uneven rows."""
    size = source.path.stat().st_size

    def numbered(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        place, skip, is_lone = 0, max(done, source.header.skip), len(source.header.names) == 1
        try:
            for place, row in enumerate(_split(lines, source.dialect), 1):
                if place <= skip or row == ["```"]:
                    continue
                if is_lone and source.dialect and extent(row) > 1:
                    row = [source.dialect["delimiter"].join(row)]
                if source.wary and _swallows_rows("\t".join(row), source.width):
                    raise Refusal(
                        f"A quote in row {place} takes in the lines below it, which look like rows. Set `quoted` to "
                        "false if quotes are the texts' own, or to true.",
                        field="quoted",
                    )
                yield place, row
        except csv.Error as error:
            raise Refusal(
                f"Row {place + 1} has a stray or unclosed quote ({error}). Put quotes around the whole cell, "
                "and double those inside it. If quotes are the texts' own, set `quoted` to false.",
                field="quoted",
            ) from None

    with open_text(source.path, source.encoding) as file:
        yield from grid_batches(numbered(lines_of(file)), source.header, lambda: bytes_read(file) / size)


def _quick_batches(source: _Source) -> Iterator[Rows]:
    """The rows of a file that is mostly numbers, by Arrow for as long as they are even."""
    assert source.dialect
    header, width = source.header, len(source.header.names)
    done, read, size = header.skip, 0, source.path.stat().st_size
    numbered = [str(at) for at in range(source.width)]
    with suppress(pa.ArrowInvalid):
        reader = pyarrow.csv.open_csv(
            source.path,
            pyarrow.csv.ReadOptions(
                column_names=numbered,
                skip_rows_after_names=header.skip,
                # Each column of each block has a fixed cost, and Arrow reads dozens of blocks ahead.
                block_size=CHUNK_BYTES // (4 if width < 1000 else 1),
                encoding=source.encoding.removesuffix("-sig"),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=source.dialect["delimiter"],
                quote_char="quoting" not in source.dialect and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
        for block in reader:
            # Arrow lets an unclosed quote swallow the rest of the file.
            is_unclosed = any("\n" in cell for cell in block.columns[-1][-1:].to_pylist())
            may_swallow = source.wary and any(may_hold(column, b"\n") for column in block.columns)
            if is_unclosed or may_swallow or any(pc.max(column).as_py() for column in block.columns[width:]):
                break
            step = rows_per_chunk(8 * width)
            for start in range(0, len(block), step):
                columns = block.slice(start, step).columns[:width]
                places = np.arange(len(columns[0])) + done + 1
                done += len(places)
                read += (block.nbytes / len(block) - 3 * width) * len(places)
                yield from without_filler(places, columns, header, min(read / size, 1))
        else:
            return
    yield from _careful_batches(source, done)
