"""Turning the rows of a table into chunks of items."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.files import ItemFileOptions
from schemas.settings import within_limit
from service.base.chunks import Chunk
from service.base.spreadsheet import unguard
from workers.readers.archive import Images
from workers.readers.dates import read_dates
from workers.readers.images import ImageColumn, with_images
from workers.readers.names import no_telling
from workers.readers.numbers import read_numbers
from workers.readers.predictions import PredictionColumns
from workers.readers.roles import FEATURES, ColumnPlan, plan_columns
from workers.readers.survey import not_a
from workers.readers.table import Column, Rows, Table, Target, listed, spell, strings, values
from workers.readers.vectors import read_vectors
from workers.readers.votes import VoteReader

_SHOWN, _SHOWN_OF_MORE = 64, 10
"""A table's features are repeated in `data`, for annotators to read: all up to the first number, or else the second."""
_LARGEST = float(np.finfo(np.float32).max)


def table_chunks(
    table: Table, options: ItemFileOptions, target: Target, images: Images | None
) -> Iterator[tuple[Chunk, float]]:
    head = table.head()
    plan = plan_columns(table, head, options, target)
    within_limit("max_columns", len(plan.having(*FEATURES)), "Feature columns in the file")
    # Pairs, since their order is that of the vector, and a database may sort the keys of an object.
    fill = [list(pair) for pair in plan.fill.items()]
    facts: dict[str, Any] = {"columns": plan.roles, "fill": fill or None}
    facts |= {"decimal": plan.notation.decimal, "day_first": plan.notation.day_first}
    table.report.update({name: fact for name, fact in facts.items() if fact is not None})
    pictures = next((ImageColumn(name, plan, options, images) for name in plan.having("image")), None)
    if pictures and (paths := pictures.files_not_sent(table, head)):
        table.report["image_paths"] = paths
        return
    table = pictures.with_ids(table, head, target) if pictures else table
    reader = VoteReader(table, head, plan.roles, options, target)
    source = reader.column.get("prediction")
    said = PredictionColumns(table, head, plan.roles, options, target) if source else None
    del head
    if "votes" in reader.column and "id" not in reader.column:
        raise no_telling("id", table.names, " Votes need one.")
    gaps: Counter[str] = Counter()
    seen: set[str] = set()
    # Held back, since the next rows may bring nothing but more votes for it.
    last: Chunk | None = None
    fraction = 0.0
    for rows, pictured in (part for batch in table.batches() for part in with_images(batch, pictures)):
        votes, labels = reader.listed_votes(rows) if "votes" in reader.column else [], None
        if "id" in reader.column and reader.column.keys() & {"annotator", "skipped"}:
            votes += [vote for _, vote in reader.votes(rows)]
            if table.origin in ("label-studio", "argilla"):
                firsts = _unseen(reader.ids(rows), seen)
                rows, pictured = rows.take(firsts), pictured and [pictured[at] for at in firsts]
        elif "label" in reader.column:
            labels = reader.labels(rows)
        if last and not rows.places:
            last = replace(last, votes=[*last.votes, *votes])
            continue
        if last:
            yield last, fraction
        last = replace(_content(rows, table, plan, reader, gaps), images=pictured, labels=labels, votes=votes)
        if said and source:
            names = list(last.ids or map(last.place, range(len(last))))
            last = replace(last, predicted=said.read(rows, source, names))
        fraction = rows.fraction
    reader.finish()
    if said:
        said.finish()
    table.notes.extend(_notes(plan, gaps))
    if last:
        yield last, 1


def _unseen(ids: list[str], seen: set[str]) -> list[int]:
    """Where each id first stands. An export repeats a task for each of its annotations."""
    firsts = []
    for index, id_ in enumerate(ids):
        if id_ not in seen:
            firsts.append(index)
            seen.add(id_)
    return firsts


def _content(rows: Rows, table: Table, plan: ColumnPlan, reader: VoteReader, gaps: Counter[str]) -> Chunk:
    by_role = reader.column
    views = {
        role.removeprefix("view:"): read_vectors(rows, name, rows.columns[name])
        for role, name in by_role.items()
        if role.startswith("view:")
    }
    if "views" in by_role:
        views |= _named_views(rows, by_role["views"])
    features = plan.having(*FEATURES)
    cells, is_wide = {}, len(features) > _SHOWN
    if plan.fill:
        numbers = {name: _numbers(rows, name, plan) for name in plan.fill}
        views["vector"] = _matrix(numbers, plan, gaps)
        legible = dict(islice(numbers.items(), _SHOWN_OF_MORE if is_wide else None))
    else:
        cells = {plan.spelling.get(name, name): _cells(rows, name, plan, gaps) for name in features}
        legible = dict(islice(cells.items(), _SHOWN_OF_MORE if is_wide else 0))
    texts = None
    if "text" in by_role:
        texts = strings(rows.columns[by_role["text"]]).fill_null("").to_pylist()
        texts = list(map(unguard, texts)) if table.is_guarded else texts
    shown = plan.having("data") + (features if cells and not is_wide else [])
    return Chunk(
        rows.places,
        ids=reader.ids(rows) if "id" in by_role else None,
        views=views,
        texts=texts,
        cells=cells,
        data=_data(rows, shown) if shown else None,
        legible=partial(_legible, legible) if legible else None,
    )


def _named_views(rows: Rows, name: str) -> dict[str, np.ndarray]:
    column = rows.columns[name]
    parts: dict[str, Column]
    if isinstance(column, list):
        records = [cell if isinstance(cell, dict) else {} for cell in column]
        views = dict.fromkeys(view for record in records for view in record)
        parts = {view: [record.get(view) for record in records] for view in views}
    else:
        parts = dict(zip(column.type.names, column.flatten(), strict=True))
    return {view: read_vectors(rows, f"{name}.{view}", part) for view, part in parts.items()}


def _numbers(rows: Rows, name: str, plan: ColumnPlan) -> np.ndarray:
    role = plan.roles[name]
    numbers, strays = (read_dates if role == "date" else read_numbers)(rows, name, plan.notation)
    if len(strays):
        raise not_a(role, rows, int(strays[0]), name)
    return numbers


def _matrix(numbers: dict[str, np.ndarray], plan: ColumnPlan, gaps: Counter[str]) -> np.ndarray:
    by_column = np.stack(list(numbers.values()))
    missing = np.isnan(by_column)
    for column, (name, mean), where, count in zip(
        by_column, plan.fill.items(), missing, missing.any(axis=1), strict=True
    ):
        if count:
            column[where] = mean
            gaps[name] += int(where.sum())
    return np.ascontiguousarray(by_column.T)


def _cells(rows: Rows, name: str, plan: ColumnPlan, gaps: Counter[str]) -> pa.Array:
    if plan.roles[name] == "prose":
        return strings(rows.columns[name]).fill_null("")
    if plan.roles[name] == "category":
        words = pc.utf8_trim_whitespace(strings(rows.columns[name]))
        return pc.if_else(pc.equal(words, ""), None, words).dictionary_encode()
    numbers = _numbers(rows, name, plan)
    if (huge := np.abs(numbers) > _LARGEST).any():
        index = int(huge.argmax())
        raise rows.refusal(
            index, name, f"{numbers[index]} is too large to learn from. Correct or empty the cell."
        )
    gaps[name] += int(np.isnan(numbers).sum())
    return pa.array(numbers.astype(np.float64), from_pandas=True)


def _legible(columns: dict[str, np.ndarray | pa.Array]) -> list[str]:
    """Each row as a JSON object."""
    parts: list[Any] = []
    for name, column in columns.items():
        cells = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
        if pa.types.is_floating(cells.type):
            spelt = cells.cast(pa.string()).fill_null("null")
        else:
            spelt = pa.array(
                [json.dumps(cell and cell[:200], ensure_ascii=False) for cell in cells.to_pylist()]
            )
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", spelt]
    return pc.binary_join_element_wise(*parts, "}", "").to_pylist()


def _data(rows: Rows, names: list[str]) -> list[Any]:
    columns = [[_as_json(cell) for cell in values(rows.columns[name])] for name in names]
    if names == ["data"]:
        return columns[0]
    return [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _as_json(cell: Any) -> Any:
    match cell:
        case None | str() | int():
            return cell
        case float():
            return cell if math.isfinite(cell) else spell(cell)
        case list() | tuple():
            return [_as_json(part) for part in cell]
        case dict():
            return {name: _as_json(part) for name, part in cell.items()}
    return spell(cell)


def _notes(plan: ColumnPlan, gaps: Counter[str]) -> list[str]:
    notes = []
    if gaps := +gaps:
        notes.append(f"Empty numeric cells are imputed: {gaps.total():,} in {listed(list(gaps))}.")
    for role, how in (("category", "categories"), ("prose", "text"), ("date", "dates")):
        if names := plan.having(role):
            notes.append(f"Encoded as {how}: {listed(names)}.")
    if ignored := plan.having("ignored"):
        notes.append(f"Left out: {listed(ignored)}.")
    return notes
