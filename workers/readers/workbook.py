"""Excel workbooks."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from schemas.files import FileOptions
from schemas.problem import Refusal
from workers.readers.archive import checked_members
from workers.readers.grid import HEAD_ROWS, extent, find_header, grid_batches, without_total
from workers.readers.names import expected, named
from workers.readers.table import Rows, Table, key, listed, quoted, spell


def open_workbook(path: Path, options: FileOptions) -> Table:
    with ZipFile(path) as archive:
        checked_members(archive)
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


def _cells(sheet: CalamineSheet) -> Iterator[list[str]]:
    for row in sheet.iter_rows() if sheet.height else ():
        cells = [spell(cell) or "" for cell in row]
        yield cells if extent(cells) else []


def _choose(book: CalamineWorkbook, options: FileOptions) -> tuple[CalamineSheet, list[str]]:
    if options.sheet:
        return book.get_sheet_by_name(named(book.sheet_names, options.sheet, "sheet")), []
    shown = (
        book.get_sheet_by_name(about.name)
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
