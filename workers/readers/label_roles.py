"""Who wrote a table, and which of its columns say what label each item got."""

import re

from schemas.files import FileOptions
from workers.readers import label_studio
from workers.readers.labels import WHOLE, Dialect, words
from workers.readers.names import FILE_NAMES, LIKELY_LABELS, NOT_LABELS, is_unnamed, named, no_telling, usual
from workers.readers.table import Rows, Table, filled, key

_ASIDE = re.compile("suggest|predict|score|confidence|comment|note")
_KEYED = re.compile(r"[ _-](?i:id)$|[a-z]I[dD]$")


def origin_of(table: Table, head: Rows) -> str | None:
    keys = {key(name): name for name in table.names}
    if label_studio.is_export(table.names):
        return "label-studio"
    if {"id", "suggestion"} <= keys.keys() and keys.keys() & {"rank", "confidence"}:
        return "batch"
    if {"id", "label", "source"} <= keys.keys():
        sources = {
            str(cell).strip().lower() for cell in filled(head.columns[keys["source"]], len(head.places))
        }
        ours = {"human", "auto", "suggested", "none"}
        # Without our other column, `source` may as well say who wrote the text.
        if sources and sources <= ours and ("confidence" in keys or sources & {"suggested", "auto"}):
            return "export"
    return None


def vote_roles(
    table: Table,
    head: Rows,
    origin: str | None,
    options: FileOptions,
    taken: dict[str, str],
    need_label: bool,
) -> dict[str, str]:
    """The columns that say which item got which label, from whom and when, by name."""
    roles = {
        named(table.names, given, f"{role}_column"): role
        for role, given in (("id", options.id_column), ("label", options.label_column))
        if given
    }

    def free() -> list[str]:
        return [name for name in table.names if name not in roles and name not in taken]

    roles |= {name: role for name, role in taken.items() if role in ("id", "label")}
    if "id" not in roles.values() and (name := usual(free(), "id") or _likely_id(free(), head, need_label)):
        roles[name] = "id"
    # In a file of items that is nobody's export, `skipped` is as likely a feature.
    extras = {"annotator": "annotator"} | ({"skipped": "skipped"} if origin or need_label else {})
    extras = extras if "id" in roles.values() else {}
    if origin == "label-studio":
        extras |= label_studio.ROLES
        if table.controls is None:
            table.report["notes"].append(label_studio.FLAT_NOTE)
    elif origin:
        extras |= dict.fromkeys(["suggestion", "confidence", "rank", "score"], "ignored")
        extras |= {"source": "source"} if origin == "export" else {"exact_id": "exact_id"}
    if need_label and "at" not in extras.values():
        extras["at"] = "at"
    roles |= {name: extras[key(name)] for name in free() if key(name) in extras}
    roles |= {name: "ignored" for name in free() if is_unnamed(name)}
    if "label" not in roles.values() and (name := _find_label(table, free(), origin, need_label, roles)):
        roles[name] = "label"
    return roles | {name: "ignored" for name in table.controls or () if name not in roles}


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


def _find_label(
    table: Table, free: list[str], origin: str | None, needed: bool, roles: dict[str, str]
) -> str | None:
    if table.controls is not None:
        candidates = [name for name in table.controls if name in free]
        candidates = [name] if (name := usual(candidates, "label")) else candidates
    elif origin != "label-studio" and ((name := usual(free, "label")) or not needed):
        return name
    else:
        # A model's column, or a sheet's suggestion, must not pass for a label by being the only one left.
        candidates = [name for name in free if key(name) not in NOT_LABELS and not _ASIDE.search(key(name))]
        likely = label_studio.USUAL_CONTROLS if origin == "label-studio" else LIKELY_LABELS
        candidates = [name for name in candidates if key(name) in likely] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not candidates and (not needed or "skipped" in roles.values()):
        return None
    raise no_telling("label", table.controls or table.names)


def dialect_of(
    table: Table, head: Rows, origin: str | None, label: str | None, options: FileOptions, multi_label: bool
) -> Dialect:
    cells = filled(head.columns[label], len(head.places)) if label and table.is_sheet and not origin else []
    floated = table.is_sheet and not origin and all(WHOLE.fullmatch(cell.strip()) for cell in cells)
    return Dialect(multi_label, options.label_separator, origin, table.is_sheet, floated)
