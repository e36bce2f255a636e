"""Excel workbooks."""

import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from schemas.files import FileOptions
from schemas.problem import Refusal
from workers.readers.archive import checked_members
from workers.readers.grid import HEAD_ROWS, extent, find_header, grid_batches, without_total
from workers.readers.names import expected, named
from workers.readers.table import Rows, Table, key, listed, quoted, spell

_FILLED_CELL = re.compile(rb'[<:]c [^>]{0,100}?\br="([A-Z]{1,7})(\d{1,10})"[^>/]{0,100}>')


def open_workbook(path: Path, options: FileOptions) -> Table:
    with ZipFile(path) as archive:
        for name, member in checked_members(archive).items():
            if name.endswith(".xml") and "sheet" in name:
                with archive.open(member) as xml:
                    _check_extent(xml)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, notes = _choose(book, options)
    except CalamineError as error:
        raise Refusal(f"The workbook cannot be read ({error}). Save it again as XLSX or CSV.") from None
    header = find_header(list(islice(_cells(sheet), HEAD_ROWS + (options.header_row or 0))), options)

    def batches() -> Iterator[Rows]:
        done = 0

        def numbered() -> Iterator[tuple[int, list[str]]]:
            nonlocal done
            for place, row in islice(enumerate(_cells(sheet), 1), header.skip, None):
                done = place
                yield place, row

        yield from grid_batches(numbered(), header, lambda: done / (sheet.total_height + 1))

    notes += header.notes
    report = {"format": "xlsx", "sheet": sheet.name, "notes": notes}
    return Table(header.names, lambda: without_total(batches(), notes), report, is_sheet=True)


def _check_extent(xml: IO[bytes]) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away would take all the memory there is."""
    count, last_row, last_column, tail = 0, 0, 0, b""
    for block in iter(lambda: xml.read(2**22), b""):
        if cells := _FILLED_CELL.findall(tail + block):
            count += len(cells)
            last_row = max(last_row, *map(int, {row for _, row in cells}))
            for letters in {column for column, _ in cells}:
                last_column = max(last_column, reduce(lambda total, code: 26 * total + code - 64, letters, 0))
        tail = block[-200:]
    if last_row * last_column > 10**7 + 20 * count:
        raise Refusal(
            f"A sheet has stray cells as far as row {last_row:,} and column {last_column:,}. "
            "Delete them, or copy the table to a new workbook."
        )


def _cells(sheet: CalamineSheet) -> Iterator[list[str]]:
    """A cell merged down a column stands for each of its rows."""
    merges = {start: end[0] for start, end in sheet.merged_cell_ranges if start[1] == end[1]}
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows() if sheet.height else ()):
        cells = [spell(cell) or "" for cell in row]
        for at, cell in enumerate(cells) if merges else ():
            if last := merges.get((number, at + sheet.total_width + 1 - len(cells))):
                carried[at] = last, cell
            elif at in carried and number <= carried[at][0]:
                cells[at] = carried[at][1]
        yield cells if extent(cells) else []


def _choose(book: CalamineWorkbook, options: FileOptions) -> tuple[CalamineSheet, list[str]]:
    if options.sheet:
        return book.get_sheet_by_name(
            named(book.sheet_names, options.sheet, "sheet"), load_merged_cells=True
        ), []
    shown = (
        book.get_sheet_by_name(about.name, load_merged_cells=True)
        for about in book.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
    )
    sheets = [sheet for sheet in shown if sheet.height]
    if not sheets:
        raise Refusal("The workbook is empty.")
    if len(sheets) == 1:
        return sheets[0], []
    known = expected(options)
    likely = [
        sheet
        for sheet in sheets
        if any(key(cell) in known for row in islice(_cells(sheet), 20) for cell in row)
    ] or [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    names = listed([sheet.name for sheet in sheets])
    if len(likely) != 1:
        raise Refusal(f"There is no telling which sheet to read, of {names}. Set sheet.")
    return likely[0], [
        f"Of the sheets {names}, only {quoted(likely[0].name)} was read. Set sheet for another."
    ]
