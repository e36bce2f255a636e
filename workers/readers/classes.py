"""A list of classes, with their descriptions, from the rows of a table."""

from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.names import column_called
from workers.readers.table import Table, listed, words

NAMES = ("name", "class", "label", "category", "intent")


def described_classes(table: Table) -> dict[str, str | None]:
    """By name. A description is None if the file has no such column."""
    name = next(filter(None, (column_called(table.names, one) for one in NAMES)), None)
    if name is None:
        raise Refusal(f'Give it a column "name", and maybe one "description". It has {listed(table.names)}.')
    description = column_called(table.names, "description")
    found: dict[str, str | None] = {}
    for rows in table.batches():
        for index, (one, text) in enumerate(zip(words(rows, name), words(rows, description), strict=True)):
            if not one or one in found:
                raise rows.refusal(
                    index, name, f"{quoted(one)} is listed twice." if one else "the name is empty."
                )
            found[one] = text if description else None
    if not found:
        raise Refusal("The file lists no classes.")
    return found
