"""Who wrote a table, and which of its columns say what label each item got."""

import re

from schemas.files import FileOptions
from schemas.problem import Refusal
from service.base.wording import quoted
from workers.readers import spans, tools
from workers.readers.names import (
    FILE_NAMES,
    LIKELY_LABELS,
    NOT_LABELS,
    USUAL_NAMES,
    given_roles,
    is_unnamed,
    no_telling,
    usual,
)
from workers.readers.table import Rows, Table, Target, filled, key, words

_ASIDE = re.compile("suggest|predict|score|confidence|comment|note")
_KEYED = re.compile(r"[ _-](?i:id)$|[a-z]I[dD]$")
_SHEET = dict.fromkeys(["suggestion", "confidence", "alternatives", "rank", "score"], "ignored")
_OWN_COLUMNS = {
    "batch": _SHEET | {"exact_id": "exact_id"},
    "export": _SHEET | {"source": "source"},
} | tools.OWN_COLUMNS
"""The roles of the columns that each writer adds."""


def _origin_of(table: Table, head: Rows) -> str | None:
    keys = {key(name): name for name in table.names}

    def said(name: str) -> set[str]:
        return {word.lower() for word in words(head, keys.get(name))} - {""}

    if {"annotation_id", "annotator", "lead_time"} <= keys.keys():
        return "label-studio"
    if {"id", "suggestion"} <= keys.keys() and keys.keys() & {"rank", "confidence"}:
        return "batch"
    if keys.keys() & {"label", "accept", "spans"} and set() < said("answer") <= {
        "accept",
        "reject",
        "ignore",
    }:
        return "prodigy"
    if {"id", "label"} <= keys.keys() and set() < said("source") <= {"human", "auto", "suggested", "none"}:
        # Without our other column, `source` may as well say who wrote the text.
        return "export" if "confidence" in keys or said("source") & {"suggested", "auto"} else None
    return None


def settle_origin(table: Table, head: Rows) -> str | None:
    if origin := table.origin or _origin_of(table, head):
        table.report["origin"] = origin
    return origin


def id_role(free: list[str], head: Rows, earlier: str | None, need_label: bool) -> str | None:
    """Where the pool took its ids from the column `earlier`, a tool's own `id` is not that."""
    return earlier or usual(free, "id") or _likely_id(free, head, need_label)


def vote_roles(
    table: Table,
    head: Rows,
    options: FileOptions,
    taken: dict[str, str],
    need_label: bool,
    target: Target,
    earlier: dict[str, str] | None = None,
) -> dict[str, str]:
    """The columns that say which item got which label, from whom and when, by name. Settles the table's origin.

    A file of labels falls back on the columns that had these roles in the pool's first file, which `earlier` gives.
    Columns that have held predictions in an earlier file are labels only if the options say so.
    """
    origin, roles = settle_origin(table, head), given_roles(table, options, "id", "label")

    def free() -> list[str]:
        return [name for name in table.names if name not in roles and name not in taken]

    def as_before(role: str) -> str | None:
        return next((name for name in free() if (earlier or {}).get(name) == role), None)

    roles |= {name: role for name, role in taken.items() if role in ("id", "label")}
    if "id" not in roles.values():
        name = id_role(free(), head, None if origin == "batch" else as_before("id"), need_label)
        roles |= {name: "id"} if name else {}
    # In a file of items that is nobody's export, `skipped` is as likely a feature.
    extras = {"annotator": "annotator"}
    extras |= {"skipped": "skipped"} if origin or need_label else {}
    extras |= {"at": "at"} if need_label and origin != "label-studio" else {}
    extras = (extras if "id" in roles.values() or need_label else {}) | _OWN_COLUMNS.get(origin or "", {})
    if origin == "label-studio" and table.controls is None:
        table.notes.append(tools.FLAT_NOTE)
    roles |= {name: extras[key(name)] for name in free() if key(name) in extras}
    roles |= {name: "ignored" for name in free() if is_unnamed(name)}
    if not need_label:
        roles |= {name: "votes" for name in free() if key(name) == "votes" and _holds_votes(head, name)}
    if origin == "export":  # its labels are what its votes came to, and may have been corrected since
        roles |= {name: "ignored" for name in table.names if key(name) == "votes" and name not in taken}
    if "label" not in roles.values():
        if target.task.marks_text:
            name = _find_spans(
                table, head, free(), need_label and "skipped" not in roles.values(), as_before("label")
            )
        else:
            name = None if origin or usual(free(), "label") else as_before("label")
            if not name and table.controls is None and not usual(free(), "label"):
                _mind_spans(
                    table, head, free(), need_label or (target.is_blank and _is_text_alone(free(), taken))
                )
            name = name or _find_label(table, free(), need_label, roles)
        if name and not origin and key(name) in map(key, target.like.get("predicting", ())):
            raise Refusal(
                f"The column {quoted(name)} held predictions in an earlier file. Set label_column to the column of "
                "people's labels, which may be this one, or name it in ignore_columns.",
                field="label_column",
            )
        roles |= {name: "label"} if name else {}
    return roles | {name: "ignored" for name in table.controls or () if name not in roles}


def _holds_votes(head: Rows, name: str) -> bool:
    """As the API's items do. A column `votes` may as well count them."""
    lists = [cell for cell in filled(head.columns[name], len(head.places)) if cell != []]
    return all(isinstance(cell, list) and isinstance(cell[0], dict) for cell in lists[:1])


def _likely_id(names: list[str], head: Rows, needed: bool) -> str | None:
    """A first column such as `PassengerId`, an index that holds names, or the file that a label is for."""
    first = next((name for name in head.columns if not is_unnamed(name)), None)
    for name in names:
        is_keyed = name == first and _KEYED.search(name)
        if needed and (is_keyed or key(name) in FILE_NAMES):
            return name
        if is_keyed or is_unnamed(name):
            cells = words(head, name)
            if (
                all(cells)
                and len(set(cells)) == len(cells)
                and (is_keyed or not any(map(str.isdigit, cells)))
            ):
                return name
    return None


def _find_spans(table: Table, head: Rows, free: list[str], needed: bool, before: str | None) -> str | None:
    offered = free if table.controls is None else [name for name in table.controls if name in free]
    name = spans.find(head, [name for name in offered if not _ASIDE.search(key(name))]) or before
    name = name or (offered[0] if table.controls and offered else None)
    if needed and not name:
        raise no_telling("label", table.names, " None holds spans.")
    return name


def _is_text_alone(free: list[str], taken: dict[str, str]) -> bool:
    """Spans are never learnt from vectors, images or features, so a file that has some is not meant for them."""
    is_named = any(key(name) in USUAL_NAMES["vector"] | USUAL_NAMES["image"] for name in free)
    return not (is_named or any(role.startswith(("view", "image", "feature")) for role in taken.values()))


def _mind_spans(table: Table, head: Rows, free: list[str], refuse: bool) -> None:
    """In a file without classes, for a pool of classes. Beside items, spans may be no more than their data."""
    found = [name for name in free if key(name) in spans.NAMES and spans.holds_spans(head, name)]
    if refuse and not any(key(name) in LIKELY_LABELS for name in free):
        spans.refuse_in(head, found)
    table.notes.extend(map(spans.for_other_pools, found))


def _find_label(table: Table, free: list[str], needed: bool, roles: dict[str, str]) -> str | None:
    if table.origin == "prodigy" and "accept" in free:  # the options that were chosen
        return "accept"
    if table.controls is not None:
        candidates = [name for name in table.controls if name in free]
        candidates = [name] if (name := usual(candidates, "label")) else candidates
    elif table.origin != "label-studio" and ((name := usual(free, "label")) or not needed):
        return name
    else:
        # A model's column, or a sheet's suggestion, must not pass for a label by being the only one left.
        candidates = [name for name in free if key(name) not in NOT_LABELS and not _ASIDE.search(key(name))]
        likely = tools.USUAL_CONTROLS if table.origin == "label-studio" else LIKELY_LABELS
        candidates = [name for name in candidates if key(name) in likely] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not candidates and (not needed or "skipped" in roles.values()):
        return None
    raise no_telling("label", table.controls or table.names)
