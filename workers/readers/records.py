"""JSON and JSON Lines files."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson

from schemas.files import FileOptions, ItemFileOptions, PredictionFileOptions
from schemas.problem import Refusal
from schemas.settings import within_limit
from workers.readers import tools
from workers.readers.grid import check_width
from workers.readers.table import CHUNK_BYTES, Rows, Table, Target, batched, key, listed
from workers.readers.text_files import bytes_read, lines_of, open_text, report_on

_LISTS = ("items", "labels", "results", "tasks", "records", "rows", "data")
"""Keys under which an object may hold the list."""

_ITEM_KEYS = {"id", "text", "vector", "views", "image"}

_LONGEST_ROW = CHUNK_BYTES

Record = tuple[int, Any, int]
"""Its row, its value, and about how many bytes it took in the file."""


def open_records(path: Path, options: FileOptions, target: Target) -> Table:
    report = report_on(path, options.encoding, target)
    encoding = report["encoding"]
    is_lines = _is_lines(path, encoding)
    read = _lines if is_lines else _streamed if path.stat().st_size > CHUNK_BYTES else _loaded
    report["format"] = "jsonl" if is_lines else "json"
    size = path.stat().st_size

    def objects() -> Iterator[Record]:
        return ((place, _as_object(place, value), taken) for place, value, taken in read(path, encoding))

    first = next(objects(), None)
    if first is None:
        raise Refusal("The file holds no rows.")
    if not (tool := tools.tool_of(first[1])):
        return table_of(objects, size, report)
    marks_text = target.task.marks_text
    if marks_text and tool == "label-studio" and isinstance(options, PredictionFileOptions):
        table = table_of(lambda: tools.predicted_spans(objects()), size, report)
        if table.names:
            return table
    export, report["origin"] = tools.Export(tool, marks_text), tool
    table = table_of(lambda: export.rows(objects()), size, report)
    if export.has_others and not export.controls:
        if isinstance(options, ItemFileOptions) and not (marks_text or target.is_blank):
            report["notes"].append("Spans were left out, since this pool takes classes of whole items.")
        else:  # they are read to be refused, and not lost without a word
            export = tools.Export(tool, not marks_text)
            table = table_of(lambda: export.rows(objects()), size, report)
    elif marks_text and tool == "label-studio" and not export.controls:  # any annotation has marked nothing
        export.controls["spans"] = None
        table = table_of(lambda: export.rows(objects()), size, report)
    report["notes"] += export.notes()
    return replace(table, controls=list(export.controls), has_given_ids=export.has_given_ids)


def table_of(objects: Callable[[], Iterator[Record]], size: int, report: dict[str, Any]) -> Table:
    # Any row may bring a new key, such as the first label.
    spellings: dict[str, str] = {}
    names: dict[str, str] = {}
    for count, (_, record, _) in enumerate(objects(), 1):
        if not record.keys() <= spellings.keys():
            for name in record:
                name.encode()  # raises for half of a surrogate pair
                first = names.setdefault(key(name), name)
                spellings.setdefault(name, name if first in record else first)
            check_width(len(spellings))
        if count % 100_000 == 0:
            within_limit("max_items", count, "Rows in the file, at least")
    columns = list(dict.fromkeys(spellings.values()))

    def batches() -> Iterator[Rows]:
        read = 0
        # Parsed JSON takes several times the memory of its text.
        for batch in batched(objects(), lambda record: 4 * record[2] + 8 * len(columns)):
            places, records, taken = zip(*batch, strict=True)
            if len(columns) < len(spellings):
                records = tuple(
                    {spellings[name]: value for name, value in record.items()} for record in records
                )
            read += sum(taken)
            yield Rows(
                places,
                {name: [record.get(name) for record in records] for name in columns},
                min(read / size, 1),
            )

    return Table(columns, batches, report)


def _as_object(place: int, value: Any) -> dict[str, Any]:
    match value:
        case dict():
            return value
        case str():
            return {"text": value}
        case [str(text), dict(annotations)]:  # as spaCy's examples are written
            return {"text": text} | annotations
        case [int() | float(), *_]:
            return {"vector": value}
    raise Refusal(f'Row {place} is not an object such as {{"id": "a", "text": "…"}}, a text or a vector.')


def _is_lines(path: Path, encoding: str) -> bool:
    """Whether the first line is a whole row, whatever the file is called."""
    with open_text(path, encoding) as file:
        lines = (line for line in iter(lambda: file.readline(CHUNK_BYTES), "") if line.strip())
        first, second = next(lines, ""), next(lines, "")
    try:
        value = json.loads(first)
    except ValueError:
        return first.startswith("{") and second.startswith("{")
    if second or not isinstance(value, dict):
        return bool(second) or (isinstance(value, list) and list(map(type, value)) == [str, dict])
    return _list_in(value) is None and not all(isinstance(part, dict) for part in value.values())


def _list_in(document: dict[str, Any]) -> list[Any] | None:
    if _ITEM_KEYS & document.keys():
        return None
    names = (*_LISTS, "annotations") if "classes" in document else _LISTS
    return next((document[name] for name in names if isinstance(document.get(name), list)), None)


def _parse(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise Refusal(f"Line {line}, character {error.colno}, is not valid JSON: {error.msg}.") from None
    except ValueError:
        raise Refusal(f"Line {first_line}, or one after it, has a number with thousands of digits.") from None


def _lines(path: Path, encoding: str) -> Iterator[Record]:
    with open_text(path, encoding) as file:
        for place, line in enumerate(lines_of(file), 1):
            if text := line.lstrip("\ufeff").rstrip():
                yield place, _parse(text, place), len(line)


def _loaded(path: Path, encoding: str) -> Iterator[Record]:
    """A small document, by the standard library, which also takes the NaN that Python writes for a gap."""
    with open_text(path, encoding) as file:
        text = file.read()
    document = _parse(text)
    if isinstance(document, dict):
        document = _rows_in(document)
    if not isinstance(document, list):
        raise _no_list([])
    return ((place, value, len(text) // len(document)) for place, value in enumerate(document, 1))


def _rows_in(document: dict[str, Any]) -> list[Any]:
    """The rows of an object: a list under a usual key, a data frame as pandas writes it, or the one row."""
    if isinstance(document.get("columns"), list) and _list_in(document):
        with suppress(TypeError, ValueError, KeyError):
            return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    if (rows := _list_in(document)) is not None:
        return rows
    columns = list(document.values())
    is_frame = all(isinstance(cells, dict) and cells.keys() == columns[0].keys() for cells in columns)
    if columns and is_frame and all(map(str.isdigit, columns[0])):
        return [{name: cells[row] for name, cells in document.items()} for row in columns[0]]
    if document.keys() & {*_ITEM_KEYS, "data"}:
        return [document]
    raise _no_list(list(document))


def _streamed(path: Path, encoding: str) -> Iterator[Record]:
    wanted = {"", *_LISTS}
    try:
        with open_text(path, encoding) as file:
            before = 0

            def read(size: int) -> bytes:
                if bytes_read(file) - before > _LONGEST_ROW:
                    raise Refusal(
                        f"A row, or what stands before the rows, is longer than {_LONGEST_ROW:,} bytes."
                    )
                return file.read(size).encode()

            utf8 = SimpleNamespace(read=read)
            prefix = next(
                (at for at, event, _ in ijson.parse(utf8) if event == "start_array" and at in wanted), None
            )
            if prefix is None:
                raise _no_list([])
            before = file.seek(0)
            for place, value in enumerate(ijson.items(utf8, f"{prefix}.item".lstrip("."), use_float=True), 1):
                yield place, value, bytes_read(file) - before
                before = bytes_read(file)
    except ijson.JSONError as error:
        cause = " ".join(str(error).partition("(right here)")[0].split())
        raise Refusal(f"The JSON cannot be read: {cause} Correct it, or save it as JSON Lines.") from None


def _no_list(keys: list[str]) -> Refusal:
    found = f" It has the keys {listed(keys)}." if keys else ""
    return Refusal(f'The file must hold a list of rows, bare or under "items" or "labels".{found}')
