"""The labels in a column. The pool's task reads each cell; this settles what only the whole column can tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from schemas.files import FileOptions
from schemas.problem import Refusal
from service.base.chunks import Label, Marked
from service.base.spreadsheet import may_be_rewritten, meanings, unguard
from service.base.wording import quoted
from service.tasks.cells import as_list
from service.tasks.forms import class_names
from service.tasks.spelling import Known, look
from workers.readers.spans import SpanColumn, refuse_in
from workers.readers.table import Column, Rows, Table, Target, filled, listed, spell, values

_WHOLE = re.compile(r"-?\d+\.0")
_NAN = ("nan", "NaN", "<NA>")
"""How Python, NumPy and pandas print a gap."""
_SUSPECT = {"-1", "-100", "-999", "na", "n/a", "#n/a", "null", "none", "?", "-", "unlabelled", "unlabeled"}
_DIGITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1}
_JOINERS = ("/", "+", "&", " ")


def _flags(cell: Any) -> list[bool] | None:
    """Of a list of several zeros and ones, as numbers or words, with or without its brackets."""
    value = as_list(cell.strip()) if isinstance(cell, str) else cell
    if isinstance(value, str):
        value = re.split(r"[\s,;|]+", value.strip("[]() "))
    if not isinstance(value, list) or len(value) < 2:
        return None
    flags = [_DIGITS.get(flag, flag) if isinstance(flag, str) else flag for flag in value]
    return list(map(bool, flags)) if all(flag in (0, 1) for flag in flags) else None


def _distinct(column: Column) -> tuple[list[Any], np.ndarray]:
    """The cells that have to be read, in the order met, and which of them each row holds."""
    if isinstance(column, pa.Array) and (pa.types.is_string(column.type) or pa.types.is_integer(column.type)):
        encoded = column.dictionary_encode("encode")
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    cells = values(column)
    seen: dict[Any, int] = {}
    firsts = [
        seen.setdefault(cell, row) if cell is None or type(cell) in (str, int) else row
        for row, cell in enumerate(cells)
    ]
    kept, codes = np.unique(firsts, return_inverse=True)
    return [cells[row] for row in kept], codes


class LabelColumn:
    def __init__(self, table: Table, head: Rows, name: str, options: FileOptions, target: Target) -> None:
        self._table, self._name, self._options, self._task = table, name, options, target.task
        self._known, self._own = Known(target.classes), Known(target.classes)
        self._missing = {look(word) for word in options.missing_values}
        self._names = table.class_names.get(name)
        self._restored: dict[str, str] = {}
        self._counts: Counter[str | tuple[str, ...] | None] = Counter()
        cells = filled(head.columns[name], len(head.places))
        words = {cell.strip() for cell in cells if isinstance(cell, str)} - {*options.missing_values, *_NAN}
        self._floated = table.is_sheet and not table.origin and all(map(_WHOLE.fullmatch, words))
        # One number that no spreadsheet would have left as it is shows that none has been at the file.
        self._as_typed = options.as_typed or (
            not self._floated
            and not table.typed_in
            and any(re.fullmatch(r"0\d+|\d+\.\d*0|true|false", word) for word in words)
        )
        self._width = self._multi_hot(cells)
        if self._task.multi_label:
            self._learn_classes([cell for cell in cells if not isinstance(cell, str)] + sorted(words))

    def _learn_classes(self, cells: list[Any]) -> None:
        """A class that holds a comma shows where it stands in a list, or beside a bar."""
        for cell in cells:
            if not isinstance(cell, str) or re.search(r"""[|;]|^\[["']""", cell):
                with suppress(ValueError):
                    for one in class_names(
                        self._task.read(cell, self._known, self._options.label_separator) or []
                    ):
                        if one not in self._known:
                            self._known.add(one)

    def _multi_hot(self, cells: list[Any]) -> int:
        """The length of the lists, if each is a 0 or a 1 for every class, and not the numbers of classes."""
        gaps = self._missing | _SUSPECT | {*map(look, _NAN), "[]"}
        cells = list(islice((cell for cell in cells if look(spell(cell) or "") not in gaps), 1000))
        flags = [None if isinstance(cell, str) and cell in self._known else _flags(cell) for cell in cells]
        # Three cannot be numbers of classes. Two can, and a bare 1,0 may as well be one number.
        width = next((len(one) for one in flags if one and len(one) > 2), 0)
        if not width and None not in flags and any(one != [False, True] for one in flags):
            is_bare = any(isinstance(cell, str) and cell[0].isdigit() for cell in cells)
            width = 2 if self._task.multi_label or not is_bare else 0
        if width:
            self._table.notes.append("The labels are lists of 0 and 1, so each position is a class.")
        return width

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[str]]:
        found = defaultdict(list)
        for name in self._own:
            for meaning in meanings(name):
                found[meaning].append(name)
        return found

    def _as_it_was_typed(self, cell: str) -> str:
        """The known class that a spreadsheet has made this cell of."""
        if self._as_typed or not may_be_rewritten(cell):
            return cell
        twins = sorted({name for meaning in meanings(cell) for name in self._by_meaning.get(meaning, ())})
        typed_in = self._table.typed_in
        if twins in ([], [cell]) or (typed_in and cell not in typed_in(self._name)):
            return cell
        if twins[1:]:
            if not self._table.is_sheet or (cell in twins and not cell[-1].isdigit()):
                return cell
            raise Refusal(
                f"a spreadsheet saves each of the classes {listed(twins)} as {quoted(cell)}. Format the column as "
                "text, and type the labels again. If they stand as they were typed, set as_typed.",
                field="as_typed",
            )
        self._restored[cell] = twins[0]
        return twins[0]

    def _label(self, cell: Any) -> Label | None:
        if isinstance(cell, str | bytes | int | float):
            is_word, word = isinstance(cell, str | bytes), (spell(cell) or "").strip()
            word = unguard(word) if self._table.is_guarded else word
            if word not in self._known:
                word = word.removesuffix(".0") if self._floated else word
                word = word[1:] if word.startswith("'") and word[1:] in self._known else word
                if word in _NAN:
                    self._counts[None] += 1
                    return None
            if look(word) in self._missing:
                return None
            cell = self._as_it_was_typed(word) if self._table.is_sheet or not is_word else word
            if self._is_one_class(cell):
                cell = [cell]
        elif cell == [] and "[]" in self._missing:
            return None
        if self._width and cell not in ([], "[]", "", None, [""]):
            if len(flags := _flags(cell) or ()) != self._width:
                raise ValueError(
                    f"{quoted(spell(cell))} is not a list of {self._width} zeros and ones, as others are. If it "
                    "means no label, name it in missing_values."
                )
            cell = [position for position, flag in enumerate(flags) if flag]
        label = self._task.read(cell, self._known, self._options.label_separator)
        if label and (self._names or self._missing):
            names = [self._named(name) for name in class_names(label) if look(name) not in self._missing]
            return self._task.read(list(filter(None, names)) or None, self._known)
        return label

    def _is_one_class(self, cell: str) -> bool:
        """Where the writer has lists for several classes, or writes only one, a word is one class."""
        if not self._task.multi_label and (self._table.origin == "export" or not self._table.is_sheet):
            return not self._width
        return self._table.origin == "label-studio" and not (
            cell.startswith(('{"', '[{"')) or self._options.label_separator
        )

    def _named(self, number: str) -> str | None:
        """By the names that the file gives its classes. They leave the negative numbers for no label."""
        if not self._names or not re.fullmatch(r"-?\d+", number):
            return number
        if int(number) >= len(self._names):
            raise ValueError(f"{number} is past the file's own {len(self._names)} classes.")
        return self._names[int(number)] if int(number) >= 0 else None

    def read(self, rows: Rows) -> list[Label | None]:
        cells, codes = _distinct(rows.columns[self._name])
        labels = np.empty(len(cells), object)
        for code, (cell, count) in enumerate(zip(cells, np.bincount(codes).tolist(), strict=True)):
            try:
                labels[code] = label = None if cell is None else self._label(cell)
            except (ValueError, Refusal) as fault:
                option = fault.problem.field if isinstance(fault, Refusal) else "label_column"
                index, why = int((codes == code).argmax()), str(fault).removeprefix(f"{option}: ")
                raise rows.refusal(index, self._name, why, option) from None
            if label is not None:
                self._counts[label if isinstance(label, str) else tuple(class_names(label))] += count
        return labels[codes].tolist()

    def marked_texts(self, rows: Rows) -> list[Marked | None]:
        """Classes mark no text."""
        return [None] * len(rows.places)

    def finish(self) -> None:
        """Once every row is read: refuse classes that seem to be several, and say what may not be as it was meant."""
        notes, counts = self._table.notes, self._counts
        names = {name for label in counts if label for name in ([label] if isinstance(label, str) else label)}
        new = sorted(name for name in names if name not in self._own)
        is_divided = any(isinstance(label, tuple) and label[1:] for label in counts)
        if self._task.multi_label and not (is_divided or self._options.label_separator or self._table.origin):
            self._refuse_joined(names | set(self._own), new)
        if counts[None]:
            notes.append('"nan" was read as no label. If it is a class, list it in `classes`.')
        is_signs = names in ({"-1", "1"}, {"-1", "+1"})
        if (suspects := [name for name in new if look(name) in _SUSPECT]) and not is_signs:
            notes.append(
                f"Read as a class: {listed(suspects)}. If that means no label, name it in missing_values."
            )
        notes += [
            f"{quoted(cell)} was taken for the class {quoted(name)}, as a spreadsheet saves it."
            for cell, name in self._restored.items()
        ]

    @staticmethod
    def _refuse_joined(names: set[str], new: list[str]) -> None:
        for mark in _JOINERS:
            for name in new:
                parts = [part.strip() for part in name.split(mark)]
                if parts[1:] and all(part in names for part in parts):
                    raise Refusal(
                        f"{quoted(name)} may be one class, or {listed(parts)}. Set label_separator to "
                        f'{quoted(mark)} to divide it, or to "|" to keep it whole.',
                        field="label_separator",
                    )


def label_column(
    table: Table, head: Rows, columns: dict[str, str], role: str, options: FileOptions, target: Target
) -> LabelColumn | SpanColumn | None:
    """The reader of the column with this role, if there is one. `columns` are by role."""
    if (name := columns.get(role)) is None:
        return None
    if target.task.marks_text:
        return SpanColumn(table, columns, role, options, target)
    refuse_in(head, [name])
    return LabelColumn(table, head, name, options, target)
