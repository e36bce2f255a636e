"""NumPy's `.npy` and `.npz` files."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

import numpy as np

from schemas.files import FileOptions, ItemFileOptions
from schemas.problem import Refusal
from schemas.settings import within_limit
from service.base.chunks import Chunk
from service.base.wording import quoted
from workers.readers.archive import checked_members
from workers.readers.names import named, usual
from workers.readers.npy import Array, open_array
from workers.readers.table import CHUNK_BYTES, Rows, Table, Target, listed, rows_per_chunk
from workers.readers.votes import VoteReader

if TYPE_CHECKING:
    from workers.readers.sparse import Matrix

_SPARSE = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}


def _checked(array: Array, role: str) -> Array:
    name, kind = quoted(array.name), array.dtype.kind
    if not array.shape or min(array.shape) < 1:
        raise Refusal(f"The array {name} has the shape {array.shape}, and needs one row an item.")
    within_limit("max_items", array.shape[0], f"Rows in the array {name}")
    within_limit("max_columns", array.width, f"Columns in the array {name}")
    if array.width * array.dtype.itemsize > CHUNK_BYTES:
        raise Refusal(f"The array {name} has the type {array.dtype}, which is too wide. Use a narrower one.")
    if role.startswith("view:") and kind not in "biuf":
        raise Refusal(f"The array {name} has the type {array.dtype}, and must hold real numbers.")
    if role == "id" and array.width > 1:
        raise Refusal(f"The array {name} has the shape {array.shape}, and needs one id a row.")
    return array


def _roles(names: list[str], options: FileOptions, is_sparse: bool) -> dict[str, str]:
    """The role of each array that is used: `id`, `label`, or `view:` and a name."""
    roles = {}
    for role in ("id", "label"):
        given = getattr(options, f"{role}_column")
        # Benchmark files keep their answers in `y` or `target`. Those are labels only on request.
        likely = [name for name in names if role == "id" or name.lower() in ("label", "labels")]
        if name := named(names, given, f"{role}_column") if given else usual(likely, role):
            roles[name] = role
    if is_sparse or not isinstance(options, ItemFileOptions):
        return roles
    rest = [name for name in names if name not in roles]
    if options.vector_column:
        return roles | {named(names, options.vector_column, "vector_column"): "view:vector"}
    views = {name: f"view:{name.removeprefix('view_')}" for name in rest if name.startswith("view_")}
    vector = usual(rest, "vector")
    if not vector and not views:
        vector = (
            rest[0]
            if len(rest) == 1
            else next((name for name in rest if name in ("X", "x", "features")), None)
        )
        if not vector:
            raise Refusal(
                f"There is no telling which array holds the vectors, of {listed(names)}. "
                "Name it vector or view_<name>, or set vector_column.",
                field="vector_column",
            )
    return roles | ({vector: "view:vector"} if vector else {}) | views


def _open_all(
    stack: ExitStack, path: Path, options: FileOptions, report: dict[str, Any]
) -> tuple[dict[str, Array], "Matrix | None"]:
    """The arrays that are used, by role, and the sparse matrix if the file is one."""
    if report["format"] == "npy":
        report["columns"] = {"vector": "view:vector"}
        array = open_array("vector", stack.enter_context(path.open("rb")))
        return {"view:vector": _checked(array, "view:vector")}, None
    archive = stack.enter_context(ZipFile(path))
    members = {name.removesuffix(".npy"): member for name, member in checked_members(archive).items()}

    def part(name: str) -> Array:
        return open_array(name, stack.enter_context(archive.open(members[name])))

    names, matrix, counts = list(members), None, {}
    if is_sparse := {"format", "shape", "data"} <= members.keys():
        from workers.readers.sparse import open_matrix

        matrix, names = open_matrix(part, names), [name for name in names if name not in _SPARSE]
        counts["sparse matrix"] = matrix.shape[0]
    roles = _roles(names, options, is_sparse)
    arrays = {role: _checked(part(name), role) for name, role in roles.items()}
    if len(arrays) < len(roles):
        raise Refusal(f"Two of the arrays {listed(list(roles))} are the view vector. Rename one.")
    counts |= {array.name: array.shape[0] for array in arrays.values()}
    if len(set(counts.values())) > 1:
        each = ", ".join(f"{quoted(name)} has {count:,}" for name, count in counts.items())
        raise Refusal(f"The arrays must have the same number of rows, but {each}.")
    report["columns"], report["ignored"] = roles, [name for name in names if name not in roles]
    if report["ignored"]:
        report["notes"].append(
            f"Arrays left out: {listed(report['ignored'])}. Set label_column if one holds labels."
        )
    return arrays, matrix


def _batches(
    arrays: dict[str, Array], matrix: "Matrix | None" = None
) -> Iterator[tuple[Rows, dict[str, Any]]]:
    """The ids and labels as rows, and the views. Rows count from 0, as NumPy's do."""
    count = (matrix or next(iter(arrays.values()))).shape[0]
    row_bytes = sum(array.width * max(array.dtype.itemsize, 4) for array in arrays.values())
    step = rows_per_chunk(row_bytes + (matrix.row_bytes if matrix else 0))
    slices = {role: array.slices(step) for role, array in arrays.items()}
    blocks = matrix and matrix.blocks(step)
    for start in range(0, count, step):
        places = range(start, min(start + step, count))
        columns, views = {}, {"vector": next(blocks)} if blocks else {}
        for role, array in arrays.items():
            part = next(slices[role])
            if role.startswith("view:"):
                views[role.removeprefix("view:")] = part.view(np.uint8) if part.dtype == bool else part
            elif part.dtype.kind == "U" and part.view(f"{part.dtype.byteorder}u4").max() > sys.maxunicode:
                raise Refusal(f"The array {quoted(array.name)} holds text that is not valid Unicode.")
            else:
                columns[array.name] = (part[:, 0] if array.width == 1 else part).tolist()
        yield Rows(places, columns, places.stop / count), views


def array_chunks(
    path: Path, options: ItemFileOptions, target: Target, report: dict[str, Any]
) -> Iterator[tuple[Chunk, float]]:
    with ExitStack() as stack:
        arrays, matrix = _open_all(stack, path, options, report)
        first = next(batches := _batches(arrays, matrix))
        table = Table(list(first[0].columns), lambda: iter([first[0]]), report)
        reader = VoteReader(table, first[0], report["columns"], options, target)
        for rows, views in chain([first], batches):
            cells = {}
            if matrix and not isinstance(views["vector"], np.ndarray):
                cells[f"sparse vector of {matrix.shape[1]} numbers"] = views.pop("vector")
            ids = reader.ids(rows) if "id" in arrays else None
            labels = reader.labels(rows) if "label" in arrays else None
            yield Chunk(rows.places, ids, views, cells=cells, labels=labels), rows.fraction
        reader.finish()


def open_label_arrays(path: Path, options: FileOptions) -> Table:
    report: dict[str, Any] = {"format": "npz", "notes": []}
    with ExitStack() as stack:
        if _open_all(stack, path, options, report)[0].keys() != {"id", "label"}:
            names = listed([*report["columns"], *report["ignored"]])
            raise Refusal(
                f"A file of labels needs the arrays ids and labels, and has {names}. Set id_column or label_column.",
                field="label_column" if "id" in report["columns"].values() else "id_column",
            )

    def batches() -> Iterator[Rows]:
        with ExitStack() as stack:
            for rows, _ in _batches(_open_all(stack, path, options, {"format": "npz", "notes": []})[0]):
                yield rows

    return Table(list(report["columns"]), batches, report)
