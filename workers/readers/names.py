"""The usual names of columns, and finding a column by them or by an option."""

import re
from collections.abc import Sequence
from typing import Any

from schemas.base import names_in_line
from schemas.files import FileOptions
from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.table import Rows, Table, key, listed

# Within a role, an earlier group wins, and two columns of one group leave no telling.
USUAL = {
    "id": ["id", "ids item_id", "uid uuid guid external_id sample_id doc_id document_id row_id record_id"],
    "label": ["label", "labels", "class classes class_name class_label label_name target"],
    "text": [
        "text",
        "texts sentence content body message review review_text tweet utterance document question full_text",
    ],
    "image": ["image", "images image_url img img_url photo photo_url picture"],
    "vector": ["vector", "vectors embedding embeddings"],
}
_PREDICTED = {
    "prediction": ["prediction predictions predicted predicted_label predicted_class pred y_pred"],
    "confidence": ["confidence", "probability prob proba", "score"],
    "scores": ["scores", "probabilities probs"],
}
"""Looked for only in a file of predictions."""
LIKELY_LABELS = "category categories intent sentiment tag tags topic topics choice annotation y".split()  # noqa: SIM905
"""Labels in a file of labels, but as often a feature or metadata in a file of items."""

FILE_NAMES = (
    "file",
    "filename",
    "file_name",
    "path",
    "filepath",
    "file_path",
    "image_path",
    "img_path",
    "image_name",
    "image_file",
)
USUAL_NAMES = {role: set(" ".join(groups).split()) for role, groups in USUAL.items()}
NOT_LABELS = {name for role in USUAL.keys() - {"label"} for name in USUAL_NAMES[role]}

_INDEX = re.compile(r"unnamed:_\d+(\.\d+)?|_index_level_\d+_|index|level_0")


def is_unnamed(name: str) -> bool:
    """A column without a header, or the index of a data frame under any name that pandas gives it."""
    return bool(_INDEX.fullmatch(key(name)))


def asked_for(options: FileOptions) -> set[str]:
    """The keys of the columns that the options give a role."""
    given = [value for option, value in options if option.endswith("_column") and value]
    return set(map(key, given + names_in_line(options.label_column or "")))


def expected(options: FileOptions) -> set[str]:
    """Cells that mark a row as the header."""
    return NOT_LABELS | USUAL_NAMES["label"] | asked_for(options)


def column_called(names: Sequence[str], wanted: str) -> str | None:
    return wanted if wanted in names else next((name for name in names if key(name) == key(wanted)), None)


def named(table: Table | Sequence[str], wanted: str, option: str) -> str:
    if name := column_called(table.names if isinstance(table, Table) else table, wanted):
        return name
    names = paths_in(table.head()) if isinstance(table, Table) else table
    raise Refusal(
        f"{option} names {quoted(wanted)}, which the file lacks. It has {listed(names)}.", field=option
    )


def given_roles(table: Table, options: FileOptions, *roles: str) -> dict[str, str]:
    """By column, those of the roles that an option such as `text_column` gives."""
    asked = {role: getattr(options, f"{role}_column") for role in roles}
    return {named(table, name, f"{role}_column"): role for role, name in asked.items() if name}


def paths_in(rows: Rows) -> list[str]:
    """The columns, with a nested one as its fields."""

    def paths(name: str, cell: Any) -> list[str]:
        fields = cell.items() if isinstance(cell, dict) else ()
        return [path for field, inner in fields for path in paths(f"{name}.{field}", inner)] or [name]

    return [path for name in rows.columns for path in paths(name, rows.first(name))]


def usual(names: Sequence[str], role: str) -> str | None:
    for group in (USUAL | _PREDICTED)[role]:
        found = [name for name in names if key(re.sub(r"^(fields|responses)\.", "", name)) in group.split()]
        if len(found) > 1:
            raise no_telling("label" if role == "prediction" else role, found)
        if found:
            return found[0]
    return None


def no_telling(role: str, names: Sequence[str], otherwise: str = "") -> Refusal:
    detail = (
        f"There is no telling which column is the {role}, of {listed(names)}. Set {role}_column.{otherwise}"
    )
    return Refusal(detail, field=f"{role}_column")
