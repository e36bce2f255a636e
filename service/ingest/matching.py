"""Finds the items that a file of labels means, and refuses it where it shows others than its ids name."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from sqlalchemy import Row, select
from xxhash import xxh3_64_intdigest

from schemas.base import is_storable
from schemas.problem import Refusal
from service.base.chunks import Answer, Marked, Shown, Vote
from service.base.wording import quoted
from service.catalog import content, items
from service.catalog.pool import Pool
from service.ingest import likeness
from service.ingest.agreement import difference, image_name, placed
from service.store import tables
from service.store.database import read, slices
from service.tasks.forms import class_names, essence, has_spans

_ITEMS = select(tables.items.c.id, tables.items.c.row, *content.COLUMNS)

Sought = tuple[tuple[int, ...], ...]
"""The digests of the keys that a row's content seeks, the closest likeness first."""


@dataclass(slots=True)
class _Row:
    vote: Vote
    place: int
    sought: Sought | None
    """None if its id is the pool's."""
    marked: Marked | None = None
    """The text that its spans mark, unless that is known to be its item's."""


def _digest(key: str) -> int:
    return xxh3_64_intdigest(key.encode(errors="replace"))


def _clip(value: object) -> str:
    return quoted(" ".join(str(value).split()))


class Matching:
    """Takes a file's answers batch by batch, and keeps none of their content."""

    def __init__(self, pool: Pool, strict: bool = True, skip_unknown: bool = False) -> None:
        """Unless `strict`, the file has passed before, and an item that has gone since is no fault."""
        self._pool, self._strict, self._skip_unknown = pool, strict, skip_unknown
        self._mine = tables.items.c.pool_id == pool.id, tables.items.c.row < pool.row_count
        self._rows: list[_Row] = []
        self._partial: dict[tuple[Sought | str, str], _Row] = {}
        self._doubt: Answer | None = None
        """The first answer whose id cannot be believed. Then none can, but those that are the pool's for sure."""

    def add(self, answers: list[Answer]) -> None:
        for some in slices(answers):
            named = {one.vote.id for one in some if one.shown or one.id_kind != "item"}
            with read() as db:
                query = _ITEMS.where(*self._mine, tables.items.c.id.in_(named))
                found = {item.id: item for item in db.execute(query)} if named else {}
            for answer in some:
                self._check(answer, found.get(answer.vote.id))
                self._keep(answer, found.get(answer.vote.id))

    def _check(self, answer: Answer, item: Row | None) -> None:
        if answer.id_kind != "item":
            if not (self._doubt or (item and self._is_believed(answer, item))):
                self._doubt = answer
        elif (
            item and self._strict and isinstance(verdict := difference(answer.shown or Shown(), item), tuple)
        ):
            column, cell, own = verdict
            raise Refusal(
                f"Row {answer.place} shows {_clip(cell)}, but item {answer.vote.id!r} is {_clip(own)}. The file may "
                f"be for another pool, or an earlier one of this name. If its ids are right, name {_clip(column)} in "
                "ignore_columns.",
                "content_differs",
                field="ignore_columns",
            )

    def _is_believed(self, answer: Answer, item: Row) -> bool:
        """A number that the pool never gave may name an item by chance, and even one that looks alike."""
        shown = answer.shown or Shown()
        if answer.id_kind == "row" or isinstance(verdict := difference(shown, item), tuple):
            return False
        is_from_the_tool = (self._pool.first_file or {}).get("origin") == "label-studio"
        if is_from_the_tool or (answer.id_kind == "record" and not self._pool.first_digest):
            return True
        if shown.text and item.text is not None:
            return shown.text[1] == item.text.strip()
        # Images in several folders may share a name, which only a search of the pool shows.
        return verdict and (not shown.image or shown.image[1] == image_name(item))

    def _keep(self, answer: Answer, item: Row | None) -> None:
        vote = answer.vote
        row = _Row(vote, answer.place, None if answer.id_kind == "item" else self._sought(answer.shown))
        if (
            answer.marked
            and vote.label
            and not (answer.id_kind == "item" and item and item.text == answer.marked.text)
        ):
            row.marked = answer.marked
        first = (
            self._partial.setdefault((row.sought or vote.id, vote.annotator), row) if answer.partial else row
        )
        if first is row:
            self._rows.append(row)
        else:
            classes = [*class_names(first.vote.label or []), *class_names(vote.label or [])]
            first.vote = replace(first.vote, label=list(dict.fromkeys(classes)))

    def _sought(self, shown: Shown | None) -> Sought:
        tiers = []
        if shown and shown.image and (not shown.text or (self._pool.shape and self._pool.shape.image)):
            tiers = likeness.sought_by_image(shown.image[1])
        elif shown and shown.text:
            tiers = likeness.sought_by_text(shown.text[1])
            tiers += [{likeness.by_letters(shown.text[1])}] if self._pool.task.marks_text else []
        return tuple(tuple(map(_digest, keys)) for keys in tiers)

    def _offered_by_text(self, text: str) -> set[str]:
        return likeness.offered_by_text(text) | (
            {likeness.by_letters(text)} if self._pool.task.marks_text else set()
        )

    def _offers(self) -> dict[int, list[tuple[str, int]]]:
        """For each key that a row seeks, the items that offer it: their ids, and digests that copies share."""
        offers: dict[int, list[tuple[str, int]]] = {
            key: [] for row in self._rows for keys in row.sought or () for key in keys
        }
        query = _ITEMS.where(*self._mine).order_by(tables.items.c.row).execution_options(yield_per=1000)
        with read() as db:
            for item in db.execute(query):
                for cell, offered in (
                    (item.text, self._offered_by_text),
                    (image_name(item), likeness.offered_by_image),
                ):
                    if cell:
                        for key in filter(offers.__contains__, map(_digest, offered(cell))):
                            offers[key].append((item.id, _digest(cell.strip())))
        return offers

    def _match_by_content(self) -> None:
        """Copies of an item are paired with the rows that show it in their order."""
        offers, used = self._offers(), Counter[Sought]()
        copies: dict[Sought, list[str]] = {}
        ids: dict[tuple[str, Sought], str] = {}
        for row in self._rows:
            if (sought := row.sought) is None:
                continue
            if sought not in copies:
                tiers = ({one: None for key in keys for one in offers[key]} for keys in sought)
                copies[sought] = self._copies(row, next(filter(None, tiers), ()))
            if (row.vote.id, sought) not in ids:
                ids[row.vote.id, sought] = copies[sought][min(used[sought], len(copies[sought]) - 1)]
                used[sought] += 1
            row.vote = replace(row.vote, id=ids[row.vote.id, sought])

    def _copies(self, row: _Row, closest: Collection[tuple[str, int]]) -> list[str]:
        different = list({digest: item_id for item_id, digest in closest}.values())
        if len(different) == 1:
            return [item_id for item_id, _ in closest]
        if not self._strict or (self._skip_unknown and row.sought and not different):
            return [""]
        if different:
            why = f"the items {different[0]!r} and {different[1]!r} both have its image's name, or a text like its own"
        else:
            why = "no item has its text, or its image's name" if row.sought else "it shows no text or image"
        remedy = "Add the items first, or set id_column to a column that holds their ids."
        if self._doubt and self._doubt.id_kind != "row":
            remedy += " That is \"id\", if the tool's ids are the pool's."
        raise Refusal(
            f"Row {row.place} has no id that is known to be the pool's, and {why}. {remedy}",
            "unknown_item",
            field="id_column",
        )

    def _refuse_second_labels(self) -> None:
        firsts: dict[tuple[str, str, float | None], _Row] = {}
        for row in self._rows:
            first = firsts.setdefault((row.vote.id, row.vote.annotator, row.vote.at), row)
            if row.vote.id and first is not row and essence(first.vote.label) != essence(row.vote.label):
                raise Refusal(
                    f"Row {row.place} is for item {row.vote.id!r}, which has another label in row {first.place}. "
                    'Keep one row, with all its classes in one cell, or tell the two apart in a column "annotator" '
                    'or "at".',
                    "unreadable_file",
                )

    def _realign(self) -> None:
        """Offsets in a text that lost a carriage return, or was cut into tokens, would mark other characters."""
        waiting = [row for row in self._rows if row.marked]
        for some in slices(waiting, 200):
            with read() as db:
                query = _ITEMS.where(*self._mine, tables.items.c.id.in_({row.vote.id for row in some}))
                texts = {item.id: item.text for item in db.execute(query)}
            for row in some:
                if row.marked and row.vote.id in texts and has_spans(spans := row.vote.label):
                    if row.marked.is_exact:
                        self._pool.task.check(spans, row.marked.text, row.vote.id)
                    try:
                        row.vote = replace(row.vote, label=placed(spans, row.marked, texts[row.vote.id]))
                    except ValueError as fault:
                        if self._strict:
                            raise Refusal(
                                f"Row {row.place} marks spans in another text than that of item {row.vote.id!r}: "
                                f"{fault}.",
                                "content_differs",
                            ) from None
                        row.vote = replace(row.vote, id="")

    def finish(self) -> tuple[list[Vote], list[str]]:
        """The votes under the pool's ids, and a note if those are others than the file's."""
        notes = []
        if self._doubt:
            self._match_by_content()
            notes.append("Rows that have none of the pool's ids were matched by text or file name.")
        self._realign()
        votes = [row.vote for row in self._rows]
        if self._strict and not self._skip_unknown:
            with read() as db:
                items.require_rows(db, self._pool, [vote.id for vote in votes])
        if self._strict and self._doubt:
            self._refuse_second_labels()
        return votes, notes


def texts_among(pool: Pool, cells: Collection[str]) -> set[str]:
    """The cells that are the texts of items."""
    c = tables.items.c
    with read() as db:
        wanted = list(filter(is_storable, cells))
        return set(db.scalars(select(c.text).distinct().where(c.pool_id == pool.id, c.text.in_(wanted))))


def refuse_lost_zeros(pool: Pool, ids: Iterable[str]) -> None:
    """For ids that may have been through a spreadsheet, which turns 007 into 7."""
    numbers = {one for one in ids if one.isdigit()}
    if not numbers or any(one.startswith("0") and one != "0" for one in numbers):
        return
    c = tables.items.c
    with read() as db:
        padded = db.scalars(select(c.id).where(c.pool_id == pool.id, c.id.like("0_%")).limit(100_000))
        for own in padded:
            if (short := own.lstrip("0") or "0") in numbers:
                raise Refusal(
                    f"The id {short!r} may be {own!r}, with its zeros lost in a spreadsheet. Save the ids as text. "
                    "If they stand as they were typed, set as_typed.",
                    "unknown_item",
                    field="as_typed",
                )
