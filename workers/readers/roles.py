"""Deciding what each column of a table of items is for."""

import re
from dataclasses import dataclass
from typing import Any

from schemas.files import ItemFileOptions
from schemas.names import is_image_name
from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers.dates import is_day_first
from workers.readers.grid import is_number
from workers.readers.label_roles import vote_roles
from workers.readers.names import FILE_NAMES, LIKELY_LABELS, given_roles, named, no_telling, paths_in, usual
from workers.readers.numbers import Notation, decimal_mark
from workers.readers.spans import BESIDE
from workers.readers.survey import survey
from workers.readers.table import Column, Rows, Table, Target, key, listed, spell

FEATURES = ("number", "date", "category", "prose")
_KEPT = {"id", "label", "prediction", "confidence"}
"""Roles that a later file need not have, but gives to the same columns."""
_FEW_COLUMNS = 16
_VECTOR = re.compile(r"\s*(array\()?\[\s*(np\.\w+\()?[+-]?[\d.]+([eE][+-]?\d+)?\)?[\s,]+[^\]]")


@dataclass(frozen=True)
class ColumnPlan:
    roles: dict[str, str]
    """By column."""
    notation: Notation
    fill: dict[str, float]
    """What stands in for a gap, for a table of nothing but numbers, which is read as one vector an item."""
    spelling: dict[str, str]
    """The pool's name for a column that this file spells another way."""

    def having(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]


def _is_content(role: str) -> bool:
    return role in ("text", "image", "views") or role.startswith("view:")


def plan_columns(table: Table, head: Rows, options: ItemFileOptions, target: Target) -> ColumnPlan:
    notes, like = table.notes, target.like
    roles = {named(table, name, "ignore_columns"): "ignored" for name in options.ignore_columns}
    roles |= given_roles(table, options, "text", "image", "prediction", "confidence")
    roles |= dict.fromkeys(given_roles(table, options, "vector"), "view:vector")
    categories = [named(table, name, "category_columns") for name in options.category_columns]
    chosen = [named(table, name, "feature_columns") for name in options.feature_columns]
    spelling = _inherit(table, roles, like.get("columns", {}), options)
    if options.confidence_column and "prediction" not in roles.values():
        raise Refusal(
            "A confidence is that of a prediction. Set prediction_column too.", field="confidence_column"
        )
    predicting, taken = like.get("predicting", ()), dict.fromkeys(chosen + categories, "feature") | roles
    roles |= vote_roles(table, head, options, taken, need_label=False, target=target)
    if unclaimed := [
        name for name in table.names if key(name) in map(key, predicting) and name not in taken | roles
    ]:
        roles |= dict.fromkeys(unclaimed, "ignored")
        notes.append(f"Left out, since earlier files had predictions in them: {listed(unclaimed)}.")
    free = [name for name in table.names if name not in roles]
    if target.task.marks_text:
        return ColumnPlan(roles | _text_alone(table, head, roles, options), Notation(".", None, ()), {}, {})
    if not spelling:
        roles |= _content(
            [name for name in free if name not in chosen + categories], head, roles, bool(chosen)
        )
    free = [name for name in table.names if name not in roles]
    has_content = any(map(_is_content, roles.values()))
    asked = [name for name in free if name in chosen + categories]
    if spelling:
        candidates = []
    elif has_content or chosen:
        candidates = asked
    else:
        candidates = [name for name in free if name != "data" and not isinstance(head.first(name), dict)]

    typed = candidates + [name for name, role in roles.items() if role in ("number", "date")]
    notation = _notation(table, [head.columns[name] for name in typed], options, like)
    evidence = survey(table, [name for name in candidates if name not in categories], notation)
    found = {name: "category" if name in categories else evidence[name].role() for name in candidates}
    if not has_content and not asked and not spelling:
        found = _settle_text(found, table, notes)
    if unfit := [name for name, role in found.items() if role in ("name", "empty")]:
        notes.append(f"Columns that are empty, or differ in every row, are not features: {listed(unfit)}.")
    roles |= {name: role for name, role in found.items() if name not in unfit}
    if not any(_is_content(role) or role in FEATURES for role in roles.values()):
        raise Refusal(
            f"There is nothing to learn from in the columns {listed(paths_in(head))}. Set text_column, "
            "image_column, vector_column or feature_columns. If these are labels for items already added, upload "
            "them as labels.",
            field="text_column",
        )
    rest = [name for name in table.names if name not in roles]
    roles |= dict.fromkeys(rest, "data")
    if kept := [name for name in rest if name not in unfit and name != "data"]:
        notes.append(
            f"Kept in data, and not learnt from: {listed(kept)}. "
            "To learn from them, set feature_columns in the pool's first file."
        )
    if "label" not in roles.values() and not like and (rest or len(candidates) > 1) and not table.origin:
        likely = next((quoted(name) for name in roles if key(name) in LIKELY_LABELS), "one")
        notes.append(f"No column was read as labels. If {likely} holds them, set label_column.")

    if spelling:
        here = {first: name for name, first in spelling.items()}
        fill = {here[first]: mean for first, mean in like.get("fill", ())}
    elif {role for role in roles.values() if role in FEATURES or _is_content(role)} == {"number"}:
        fill = {name: evidence[name].mean for name, role in roles.items() if role == "number"}
    else:
        fill = {}
    return ColumnPlan(roles, notation, fill, spelling)


def _text_alone(table: Table, head: Rows, roles: dict[str, str], options: ItemFileOptions) -> dict[str, str]:
    """The roles of the remaining columns, where spans are learnt. doccano has called the text `data`."""
    for option in ("image_column", "vector_column", "feature_columns", "category_columns"):
        if getattr(options, option):
            raise Refusal("spans are learnt from the text alone.", field=option)
    found = {name: "ignored" if key(name) in BESIDE else "data" for name in table.names if name not in roles}
    if "text" not in roles.values():
        worded = [name for name in found if isinstance(head.first(name), str)]
        likely = [name for name in worded if " " in head.first(name).strip()] or worded
        text = usual(list(found), "text") or (
            "data" if "data" in worded else likely[0] if len(likely) == 1 else None
        )
        if text is None:
            raise no_telling("text", paths_in(head))
        found[text] = "text"
    return found


def _notation(
    table: Table, columns: list[Column], options: ItemFileOptions, like: dict[str, Any]
) -> Notation:
    """What the options say, or else the file's own cells, or else the pool's first file."""
    decimal = options.decimal or decimal_mark(
        columns, table.report.get("delimiter") == ";", like.get("decimal")
    )
    orders = (options.day_first, is_day_first(columns), like.get("day_first"))
    day_first = next((order for order in orders if order is not None), None)
    return Notation(decimal, day_first, tuple(options.missing_values))


def _inherit(
    table: Table, roles: dict[str, str], earlier: dict[str, str], options: ItemFileOptions
) -> dict[str, str]:
    """Give columns the roles they had in the pool's first file.

    Returns their names there, or nothing if this file's content must be found afresh.
    """
    here = {key(name): name for name in table.names}

    def find(name: str) -> str | None:
        return name if name in table.names else here.get(key(name))

    given = {role for role in _KEPT if getattr(options, f"{role}_column")} | set(roles.values())
    for first, role in earlier.items():
        if (role == "ignored" or role in _KEPT - given) and (name := find(first)):
            roles.setdefault(name, role)
    wanted = {
        first: role
        for first, role in earlier.items()
        if role in FEATURES or (_is_content(role) and role not in given)
    }
    lacking = [first for first in wanted if not find(first)]
    if lacking:
        kinds = set(wanted.values())
        # The same text may come under another usual name, and a table of numbers as a column of vectors.
        if kinds.isdisjoint(FEATURES) or (
            kinds == {"number"} and ("view:vector" in given or usual(table.names, "vector"))
        ):
            return {}
        raise Refusal(
            f"The file lacks columns that the pool's first file had: {listed(lacking)}. It has {listed(table.names)}."
        )
    spelling = {find(first) or first: first for first in wanted}
    roles |= {name: wanted[first] for name, first in spelling.items()}
    return spelling


def _content(names: list[str], head: Rows, roles: dict[str, str], chosen: bool) -> dict[str, str]:
    """The columns that hold an item's text, image or vectors, by their names and first cells."""
    first = {name: head.first(name) for name in names}
    found: dict[str, str] = {}
    given = set(roles.values())
    if "view:vector" not in given:
        vectors = [name for name in names if _is_vector(first[name])]
        main = usual(
            [name for name in names if not _is_scalar(first[name]) and not isinstance(first[name], dict)],
            "vector",
        )
        if not main and (given & {"text", "image"} or usual(names, "text")):
            # Beside a text, a list of numbers under any other name is as likely token ids or a box.
            vectors = [name for name in vectors if name.startswith("view_")]
        if not main and len(vectors) == 1 and not vectors[0].startswith("view_"):
            main = vectors[0]
        found |= {
            name: f"view:{name.removeprefix('view_')}"
            for name in vectors
            if not main or name.startswith("view_")
        }
        found |= {main: "view:vector"} if main else {}
        found |= {name: "views" for name in names if key(name) == "views" and isinstance(first[name], dict)}
    if given & {"text", "image"}:
        return found
    rest = [name for name in names if name not in found]
    # A column called `content` or `question` may as well hold a measure or a number in a list.
    wordy = [name for name in rest if key(name) == "text" or not _is_scalar(first[name])]
    wordy = [name for name in wordy if not isinstance(first[name], dict)]
    if text := usual(wordy, "text"):
        found[text] = "text"
    pictures = [name for name in rest if _is_image(first[name])]
    files = [name for name in rest if isinstance(first[name], str) and is_image_name(first[name])]
    # Beside a vector or many features, a file's name only says where they came from.
    files = (
        [] if chosen or "view:vector" in given or found.keys() - {text} or len(rest) > _FEW_COLUMNS else files
    )
    unnamed = [name for name in files if key(name) in FILE_NAMES] or files
    if image := usual(list(dict.fromkeys(pictures + files)), "image") or (
        not text and next(iter(unnamed), None)
    ):
        found[image] = "image"
        if text and first[text] is None:
            del found[text]
    return found


def _is_scalar(cell: Any) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and is_number(cell))


def _is_vector(cell: Any) -> bool:
    if isinstance(cell, list):
        return bool(cell) and all(isinstance(number, int | float) for number in cell)
    return isinstance(cell, str) and bool(_VECTOR.match(cell))


def _is_image(cell: Any) -> bool:
    if isinstance(cell, dict):
        return "bytes" in cell
    return isinstance(cell, bytes) or (spell(cell) or "").strip().lower().startswith(
        ("http://", "https://", "data:", "/data/")
    )


def _settle_text(found: dict[str, str], table: Table, notes: list[str]) -> dict[str, str]:
    """With no numbers to make it a table, a file is about its one column of prose."""
    if "number" in found.values():
        return found
    prose = [name for name, role in found.items() if role == "prose"]
    if len(found) == 1 and {"category", "name"} & set(
        found.values()
    ):  # short texts, with nothing else to learn from
        prose = list(found)
    if len(prose) > 1:
        raise no_telling("text", table.names, " To learn from several, set feature_columns.")
    if not prose or list(found.values()).count("category") > 2:
        return found
    notes.append(f"{quoted(prose[0])} was read as the text. Set text_column for another.")
    return {prose[0]: "text"}
