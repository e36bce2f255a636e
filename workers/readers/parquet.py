"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from schemas.problem import Refusal
from schemas.settings import within_limit
from workers.readers.grid import check_width
from workers.readers.table import Rows, Table, rows_per_chunk


def open_parquet(path: Path) -> Table:
    about = pq.read_metadata(path)
    names = about.schema.to_arrow_schema().names
    within_limit("max_items", about.num_rows, "Rows in the file")
    check_width(len(names))
    if len(set(names)) < len(names):
        raise Refusal("The file names a column twice. Rename or remove one.")
    groups = [about.row_group(at) for at in range(about.num_row_groups)]
    within_limit(
        "max_file_bytes", sum(group.total_byte_size for group in groups), "Bytes in the file, unpacked"
    )
    # Stored sizes are after dictionary encoding, so the number of values is the floor.
    row_bytes = [
        max(group.total_byte_size, 8 * sum(group.column(at).num_values for at in range(group.num_columns)))
        / group.num_rows
        for group in groups
        if group.num_rows
    ]

    def batches() -> Iterator[Rows]:
        done = 0
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(rows_per_chunk(max(row_bytes, default=1))):
                places = range(done + 1, done + len(batch) + 1)
                done += len(batch)
                yield Rows(
                    places, dict(zip(names, map(_plain, batch.columns), strict=True)), done / about.num_rows
                )

    return Table(names, batches, {"format": "parquet", "notes": []})


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column
