"""Workbooks: XLSX, XLS, XLSB and ODS."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from schemas.files import FileOptions
from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.archive import checked_members
from workers.readers.grid import HEAD_ROWS, extent, find_header, grid_batches, without_total
from workers.readers.names import column_called, expected
from workers.readers.table import Rows, Table, key, listed, spell

_MEMORY, _MEMORY_A_BYTE, _MOST_MEMORY = 256 * 2**20, 200, 4 * 2**30
"""What a workbook may take: so much, and so much more for each byte of the file, up to the last."""


class _Sheet(NamedTuple):
    name: str
    path: str
    visible: bool
    height: int
    width: int

    def values(self) -> Iterator[list[Any]]:
        with open(self.path) as file:
            yield from map(json.loads, file)

    def cells(self) -> Iterator[list[str]]:
        for row in self.values():
            cells = [cell if type(cell) is str else _spell(cell) for cell in row]
            yield cells if extent(cells) else []


def _spell(cell: Any) -> str:
    if isinstance(cell, dict):
        return cell["moment"]
    # A spreadsheet keeps 15 digits, so any more that a number seems to have are made up.
    return f"{cell:.14e}" if abs(cell) >= 1e15 else spell(cell) or ""


def _sheets(path: Path, kind: str, scratch: ExitStack) -> list[_Sheet]:
    if kind != "xls":
        with ZipFile(path) as archive:
            checked_members(archive)
    folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix="nextbatch-"))
    limit = min(_MEMORY + _MEMORY_A_BYTE * path.stat().st_size, _MOST_MEMORY)
    program = [sys.executable, "-P", str(Path(__file__).with_name("sheet_dump.py"))]
    ended = subprocess.run([*program, path, folder, str(limit), kind], capture_output=True)
    if not ended.returncode:
        return [_Sheet(*sheet) for sheet in json.loads(ended.stdout)]
    said = ended.stderr.decode(errors="replace").strip()
    if ended.returncode < 0 or re.search("MemoryError|memory allocation|[Cc]ell limit|File too large", said):
        raise Refusal(
            f"The workbook takes more than {limit >> 20:,} MiB to open, as one does that has a stray cell far from "
            "its table. Delete such cells, or save the table as CSV."
        )
    if number := re.search(r"^OSError: \[Errno (\d+)\] (.*)", said, re.MULTILINE):  # this host's trouble
        raise OSError(int(number[1]), number[2])
    cause = said.rpartition("\n")[2][:200]
    raise Refusal(f"The workbook cannot be read ({cause}). Save it again as XLSX or CSV, without a password.")


def open_workbook(path: Path, kind: str, options: FileOptions, scratch: ExitStack) -> Table:
    sheet, notes = _choose(_sheets(path, kind, scratch), options)
    header = find_header(list(islice(sheet.cells(), HEAD_ROWS + (options.header_row or 0))), options)

    def batches() -> Iterator[Rows]:
        done = 0

        def numbered() -> Iterator[tuple[int, list[str]]]:
            nonlocal done
            for place, row in islice(enumerate(sheet.cells(), 1), header.skip, None):
                done = place
                yield place, row

        yield from grid_batches(numbered(), header, lambda: min(done / sheet.height, 1))

    @cache
    def typed_in(name: str) -> set[str]:
        at = header.names.index(name)
        return {_spell(row[at]) for row in sheet.values() if at < len(row) and type(row[at]) is not str}

    notes += header.notes
    report = {"format": kind, "sheet": sheet.name, "notes": notes}
    return Table(
        header.names, lambda: without_total(batches(), notes), report, is_sheet=True, typed_in=typed_in
    )


def _choose(sheets: list[_Sheet], options: FileOptions) -> tuple[_Sheet, list[str]]:
    if options.sheet:
        names = [sheet.name for sheet in sheets]
        if (name := column_called(names, options.sheet)) is None:
            raise Refusal(f"There is no sheet {quoted(options.sheet)}, only {listed(names)}.", field="sheet")
        return sheets[names.index(name)], []
    sheets = [sheet for sheet in sheets if sheet.visible and sheet.height]
    if not sheets:
        raise Refusal("The workbook is empty.")
    if len(sheets) == 1:
        return sheets[0], []
    known = expected(options)
    likely = [
        sheet
        for sheet in sheets
        if any(key(cell) in known for row in islice(sheet.cells(), 20) for cell in row)
    ] or [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    every = listed([sheet.name for sheet in sheets])
    if len(likely) != 1:
        raise Refusal(f"There is no telling which sheet to read, of {every}. Set sheet.", field="sheet")
    return likely[0], [
        f"Of the sheets {every}, only {quoted(likely[0].name)} was read. Set `sheet` for another."
    ]
