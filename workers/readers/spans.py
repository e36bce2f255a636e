"""Columns of spans: finding them, making them of tokens and tags, and reading them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from unicodedata import category

from schemas.files import FileOptions, ItemFileOptions
from schemas.problem import Refusal
from service.base.chunks import Label, Marked
from service.base.markup import realigned
from service.base.spreadsheet import unguard
from service.base.tags import untagged
from service.base.wording import quoted
from service.tasks.cells import as_list
from service.tasks.forms import has_spans
from service.tasks.span_cells import is_markup, spans_in
from service.tasks.spelling import Known, look
from workers.readers.derived import adding
from workers.readers.names import USUAL_NAMES, column_called, no_telling, usual
from workers.readers.table import Column, Rows, Table, Target, filled, key, spell, strings, values, words

NAMES = ("label", "labels", "spans", "entities", "ents", "annotations", "ner")
"""Of a column of spans."""
BESIDE = ("tokens", "sents", "is_binary", "_is_binary")
"""What spaCy and Prodigy write beside spans, and nobody reads."""
_TOKENS, _TAGS = ("tokens", "words"), ("ner_tags", "tags", "labels", "ner", "label")
_NAN = ("nan", "<na>")


def holds_spans(head: Rows, name: str) -> bool:
    cells = (cell for cell in filled(head.columns[name], 1000) if cell not in ([], "[]", {}))
    with suppress(ValueError):
        return not is_markup(cell := next(cells, None)) and bool(spans_in(cell))
    return False


def find(head: Rows, names: Sequence[str]) -> str | None:
    """The column that holds spans. Failing that, one that is named so, whose cells may be empty or at fault."""
    names = [name for name in names if key(name) not in BESIDE]
    holding = [name for name in names if holds_spans(head, name)]
    likely = [name for name in holding if key(name) in NAMES] or holding
    if likely[1:]:
        raise no_telling("label", likely)
    named = [name for wanted in (*NAMES[2:5], *NAMES[:2]) for name in names if key(name) == wanted]
    unfilled = [name for name in names if key(name) in NAMES and not filled(head.columns[name], 1)]
    return next(iter(likely + named + unfilled), None)


def for_other_pools(name: str) -> str:
    return (
        f"The column {quoted(name)} holds spans, but this pool takes classes of whole items. Spans need a pool that "
        "is created with the task spans."
    )


def refuse_in(head: Rows, names: Collection[str]) -> None:
    """For a pool of another task."""
    for name in names:
        if holds_spans(head, name):
            raise Refusal(
                f"{for_other_pools(name)} To do without them, name it in ignore_columns.", field="task"
            )


def _lists(rows: Rows, name: str) -> list[Any]:
    """A CSV file holds them as they are printed."""
    return [as_list(cell) or None if isinstance(cell, str) else cell for cell in values(rows.columns[name])]


def _of_tags(tokens: str, tags: str, classes: list[str] | None, text: str | None, rows: Rows) -> Column:
    texts = strings(rows.columns[text]).to_pylist() if text else [None] * len(rows.places)
    found: list[Any] = []
    for index, (parts, given) in enumerate(zip(_lists(rows, tokens), _lists(rows, tags), strict=True)):
        try:
            if given is None:
                found.append(None)
                continue
            if not (isinstance(parts, list) and isinstance(given, list) and len(parts) == len(given)):
                raise ValueError("there is not one tag for each token.")
            if classes is None and any(isinstance(tag, int) for tag in given):
                raise ValueError(
                    "the tags are numbers, and the file does not name them. Save it with their names."
                )
            names = [classes[tag] if classes and tag in range(len(classes)) else str(tag) for tag in given]
            joined, spans = untagged(list(map(str, parts)), names)
            found.append(realigned(spans, joined, texts[index] or joined))
        except ValueError as fault:
            raise rows.refusal(index, tags, str(fault)) from None
    return found


def _joined(tokens: str, rows: Rows) -> Column:
    return [" ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in _lists(rows, tokens)]


def with_tags_as_spans(table: Table, options: FileOptions, target: Target) -> Table:
    """For lists of tokens beside lists of tags, as in Hugging Face's data sets."""
    keys = {key(name): name for name in table.names}
    tokens = next((keys[name] for name in _TOKENS if name in keys), None)
    tags = keys.get(key(options.label_column or "")) or next(
        (keys[name] for name in _TAGS if name in keys), None
    )
    has_text = options.text_column or keys.keys() & USUAL_NAMES["text"]
    if not (tokens and tags and (target.task.marks_text or (key(tags) == "ner_tags" and not has_text))):
        return table
    first = next(filter(None, _lists(table.head(), tags)), None)
    is_to_come = first is None and key(tags) == "ner_tags" and target.task.marks_text
    if not (is_to_come or (isinstance(first, list) and isinstance(first[0], str | int))):
        return table
    text = options.text_column if options.text_column in table.names else usual(table.names, "text")
    label = tags if options.label_column or "spans" in keys else "spans"
    derived = {} if text else {"text": partial(_joined, tokens)}
    derived[label] = partial(_of_tags, tokens, tags, table.class_names.get(tags), text)
    table.report["tokenised"] = not text
    return adding(table, dict(derived), [tokens, tags])


def with_empty_spans(table: Table, target: Target) -> Table:
    """Prodigy leaves out an empty list, so a file in which nobody has marked anything lacks the column."""
    lacks = target.task.marks_text and "_view_id" in table.names and set(NAMES).isdisjoint(table.names)
    if lacks and set(words(table.head(), "_view_id")) <= {"ner_manual", "spans_manual"}:
        return adding(table, {"spans": lambda rows: [None] * len(rows.places)})
    return table


def _is_ragged(text: str, start: int, end: int) -> bool:
    """As offsets that were counted in another way leave a span. Scripts past Sinhala may have no spaces."""

    def cuts(at: int) -> bool:
        pair = text[at - 1 : at + 1] if at else ""
        return len(pair) == 2 and all(one < "\u0e00" and category(one)[0] in "LM" for one in pair)

    return 0 <= start < end <= len(text) and (
        text[start].isspace() or text[end - 1].isspace() or cuts(start) or cuts(end)
    )


class SpanColumn:
    """Reads the column with this role as `LabelColumn` does, for a task whose labels mark the text."""

    def __init__(
        self, table: Table, columns: dict[str, str], role: str, options: FileOptions, target: Target
    ) -> None:
        self._table, self._name, self._text, self._task = (
            table,
            columns[role],
            columns.get("text"),
            target.task,
        )
        self._missing = {*map(look, options.missing_values), *_NAN}
        self._partial = self._ragged = 0
        self._example, self._are_labels = "", role == "label"
        self._is_exact = not table.is_guarded or isinstance(options, ItemFileOptions)

    def _texts(self, rows: Rows) -> list[str | None]:
        texts = strings(rows.columns[self._text]).to_pylist() if self._text else [None] * len(rows.places)
        return [text and unguard(text) for text in texts] if self._table.is_guarded else texts

    def marked_texts(self, rows: Rows) -> list[Marked | None]:
        pairs = zip(self._texts(rows), values(rows.columns[self._name]), strict=True)
        return [Marked(text, self._is_exact or is_markup(cell)) if text else None for text, cell in pairs]

    def _of_prodigy(self, rows: Rows) -> list[Any]:
        """It leaves out an empty list. A yes or a no to one span says nothing of the rest of the text."""
        blank = [None] * len(rows.places)
        views, binary = (values(rows.columns.get(name, blank)) for name in ("_view_id", "_is_binary"))
        are_partial = [
            view in ("ner", "spans") or flag is True for view, flag in zip(views, binary, strict=True)
        ]
        self._partial += sum(are_partial)
        cells = values(rows.columns[self._name])
        return [
            None if is_partial else cell or [] for cell, is_partial in zip(cells, are_partial, strict=True)
        ]

    def _cells(self, rows: Rows) -> list[Any]:
        if self._table.origin == "prodigy":
            return self._of_prodigy(rows)
        cells = values(rows.columns[self._name])
        if self._table.origin == "label-studio" and self._table.controls is None and self._are_labels:
            # A flat export has no row for a skip, and an empty cell for an annotation that marks nothing.
            annotations = words(rows, column_called(self._table.names, "annotation_id"))
            return [cell or [] if one else cell for cell, one in zip(cells, annotations, strict=True)]
        return cells

    def read(self, rows: Rows) -> list[Label | None]:
        labels: list[Label | None] = []
        known = Known()
        for index, (cell, marked) in enumerate(zip(self._cells(rows), self.marked_texts(rows), strict=True)):
            text = marked.text if marked and marked.is_exact else None
            is_gap = (cell == [] or not isinstance(cell, list)) and look(spell(cell) or "") in self._missing
            try:
                cell = unguard(cell) if isinstance(cell, str) and self._table.is_guarded else cell
                labels.append(None if is_gap else self._task.read(cell, known, text=text))
            except ValueError as fault:
                raise rows.refusal(index, self._name, str(fault)) from None
            if text and has_spans(label := labels[-1]):
                for start, end in ((span["start"], span["end"]) for span in label):
                    if _is_ragged(text, start, end):
                        self._ragged += 1
                        self._example = (
                            self._example or f"{quoted(text[start:end])} in row {rows.places[index]}"
                        )
        return labels

    def finish(self) -> None:
        table = self._table
        if self._ragged:
            table.notes.append(
                f"Spans that cut a word, or begin or end with a space, are kept as given: {self._ragged:,}, such as "
                f"{self._example}. Offsets count code points, and the end is exclusive."
            )
        if self._partial:
            table.notes.append(
                f"Answers to one span are not labels of a whole text: {self._partial:,} left out."
            )
