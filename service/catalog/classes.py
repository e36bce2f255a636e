"""A pool's classes, and the translation between labels as users write them and as they are stored."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, insert, select, update

from schemas.base import NO_NAME, is_name
from schemas.batches import Suggestion
from schemas.pools import DescribedClass
from schemas.problem import Refusal
from schemas.settings import within_limit
from service.base import wording
from service.base.chunks import Label, Vote
from service.catalog.pool import LockedPool, Pool
from service.catalog.predictions import Guess, Ranked
from service.catalog.votes import Unused, histories
from service.catalog.voting import standing
from service.store.database import slices
from service.store.tables import classes, votes
from service.tasks.forms import class_names, has_spans
from service.tasks.spelling import Known, tidy

Listed = Sequence[str | DescribedClass]
ALTERNATIVES = 2
_NAMED = select(classes.c.id, classes.c.name, classes.c.staged).where(
    classes.c.pool_id == bindparam("pool"), classes.c.name.is_not(None)
)


class Names:
    """Reads stored labels. Predictions may still hold classes that have since been merged or dropped."""

    def __init__(self, db: Connection, pool: Pool) -> None:
        query = select(classes.c.id, classes.c.name, classes.c.merged_into)
        rows = db.execute(
            query.where(classes.c.pool_id == pool.id, ~classes.c.staged).order_by(classes.c.id)
        ).all()
        self.of: dict[int, str] = {row.id: row.name for row in rows if row.name is not None}
        self.successors = {row.id: now for row in rows if (now := row.merged_into or row.id) in self.of}
        self.intact = len(self.of) == len(rows)
        """No class has been merged or dropped."""
        self._task = pool.task

    def current(self, stored: str) -> str:
        """Equal for labels that now mean the same."""
        return self._task.renumber(stored, self.successors.get)

    def label(self, stored: str | None) -> Label | None:
        return None if stored is None else self._task.show(self.current(stored), self.of)

    def alternatives(self, label: Label | None, ranked: Ranked) -> list[dict[str, Any]]:
        """The likeliest of the classes that the label lacks."""
        taken = set(class_names(label or []))
        found = []
        for class_id, chance in ranked:
            if class_id in self.successors and (name := self.of[self.successors[class_id]]) not in taken:
                taken.add(name)
                found.append({"label": name, "confidence": chance})
        return found[:ALTERNATIVES]

    def suggestion(self, guess: Guess | None) -> Suggestion | None:
        if guess is None or (label := self.label(guess.label)) is None:
            return None
        others = self.alternatives(label, guess.ranked)
        return Suggestion(label=label, confidence=guess.confidence, alternatives=others)


def descriptions(db: Connection, pool: Pool) -> dict[int, str]:
    described = classes.c.pool_id == pool.id, classes.c.name.is_not(None), classes.c.description.is_not(None)
    return dict(db.execute(select(classes.c.id, classes.c.description).where(*described)).all())


def describe(db: Connection, pool: LockedPool, by_name: dict[str, str | None]) -> None:
    if given := [
        {"of": tidy(name), "description": tidy(text or "") or None} for name, text in by_name.items()
    ]:
        db.execute(
            update(classes).where(classes.c.pool_id == pool.id, classes.c.name == bindparam("of")), given
        )


class LabelParser:
    """Turns users' labels into stored ones, adding classes where the pool is open."""

    def __init__(self, db: Connection, pool: LockedPool, *, staged: bool = False) -> None:
        self._db, self._pool, self._staging = db, pool, staged
        rows = db.execute(_NAMED, {"pool": pool.id}).all()
        self._ids: dict[str, int] = {row.name: row.id for row in rows}
        self._staged = {row.id for row in rows if row.staged}
        self._known = Known(self._ids)
        self._seen: dict[str, int] = {}
        self.notes: list[str] = []

    def stored(self, label: Label, item_id: str) -> str:
        return self._pool.task.parse(label, lambda name: self.class_id(name, item_id), item_id)

    def class_id(self, name: str, item_id: str) -> int:
        if name not in self._seen:
            self._seen[name] = self._class_id(tidy(name), item_id)
        return self._seen[name]

    def _class_id(self, name: str, item_id: str) -> int:
        if name not in self._ids:
            alike = self._known.matches(name)
            if len(alike) > 1:
                raise Refusal(
                    f"The label {name!r} of item {item_id!r} could be any of {alike}. Spell it as one of them.",
                    "invalid_label",
                )
            if not alike:
                return self._add(name, item_id)
            self.notes.append(f"The label {name!r} was taken as the class {alike[0]!r}.")
            name = alike[0]
        class_id = self._ids[name]
        if class_id in self._staged and not self._staging:
            self._db.execute(update(classes).where(classes.c.id == class_id).values(staged=False))
        return class_id

    def _add(self, name: str, item_id: str) -> int:
        if not is_name(name):
            raise Refusal(f"The label of item {item_id!r} {NO_NAME}.", "invalid_label")
        if not self._pool.open_classes:
            raise Refusal(
                f"The label {name!r} of item {item_id!r} is not among the pool's classes "
                f"({wording.listed(self._ids)}). Correct it, or add it to the pool's `classes`.",
                "unknown_class",
            )
        within_limit(
            "max_classes", len(self._ids) + 1, f"Classes in the pool, with the label of item {item_id!r}"
        )
        added = insert(classes).values(pool_id=self._pool.id, name=name, staged=self._staging)
        self._ids[name] = self._db.execute(added.returning(classes.c.id)).scalar_one()
        self._known.add(name)
        return self._ids[name]


def examples(cast: Iterable[Vote]) -> list[Vote]:
    """The first of these votes to name each class, or to have a form of its own. A pool that takes them takes all."""
    found: dict[str | tuple[int, bool], Vote] = {}
    for vote in cast:
        if isinstance(vote.label, str):
            found.setdefault(vote.label, vote)
        elif vote.label is not None:
            found.setdefault((min(len(vote.label), 2), has_spans(vote.label)), vote)
            for name in class_names(vote.label):
                found.setdefault(name, vote)
    return list({id(vote): vote for vote in found.values()}.values())


def admit(db: Connection, pool: LockedPool, cast: Iterable[Vote]) -> list[str]:
    """Add the classes that these votes name, or refuse them. Returns notes on their spelling."""
    parser = LabelParser(db, pool)
    for vote in cast:
        if vote.label is not None:
            parser.stored(vote.label, vote.id)
    return parser.notes


def rehearse(db: Connection, pool: LockedPool, cast: Iterable[Vote]) -> list[str]:
    """As `admit`, but no class is added."""
    with db.begin_nested() as rehearsal:
        notes = admit(db, pool, cast)
        rehearsal.rollback()
    return notes


def _labels_in(db: Connection, among: ColumnElement[bool]) -> Iterable[str]:
    return db.scalars(select(votes.c.label).where(among, votes.c.label.is_not(None)).distinct())


def any_voted_for(db: Connection, pool: Pool) -> bool:
    labelled = select(votes.c.id).where(votes.c.pool_id == pool.id, votes.c.label.is_not(None))
    return db.scalar(labelled.limit(1)) is not None


def _standing(db: Connection, pool: Pool, class_ids: Set[int], among: ColumnElement[bool]) -> Iterator[int]:
    """Those of the classes that some annotator still gives, in the rows of these votes."""
    ever = [one for one in _labels_in(db, among) if not class_ids.isdisjoint(pool.task.classes_in(one))]
    for labels in slices(ever):
        rows = db.scalars(select(votes.c.row).where(among, votes.c.label.in_(labels)).distinct()).all()
        for history in (one for some in slices(rows) for one in histories(db, pool, some).values()):
            for ballot in standing(history):
                yield from (one for one in pool.task.classes_in(ballot.label or "") if one in class_ids)


def _names_in(listed: Listed) -> list[str]:
    return list(dict.fromkeys(tidy(one if isinstance(one, str) else one.name) for one in listed))


def droppable(db: Connection, pool: Pool, listed: Listed, earlier: Unused | None = None) -> Unused:
    """The classes that the list lacks. Refuses if one has votes. What an `earlier` call found spares most of those."""
    wanted = set(_names_in(listed))
    dropped = {row.id: row.name for row in db.execute(_NAMED, {"pool": pool.id}) if row.name not in wanted}
    among = votes.c.pool_id == pool.id
    if earlier and dropped.keys() <= set(earlier.ids):
        among = earlier.later_votes()
    for class_id in _standing(db, pool, dropped.keys(), among) if dropped else ():
        raise Refusal(
            f"{dropped[class_id]!r} has votes. Keep it, rename it or merge it into another.",
            "class_in_use",
            field="classes",
        )
    return Unused(list(dropped), pool)


def list_only(db: Connection, pool: LockedPool, listed: Listed | None, earlier: Unused | None = None) -> None:
    """Close the pool to these classes or, with None, open it. `earlier` is what `droppable` gave before the lock."""
    if listed is None:
        pool.update(db, open_classes=True)
        return
    wanted = _names_in(listed)
    within_limit("max_classes", len(wanted), field="classes")
    if dropped := droppable(db, pool, listed, earlier).ids:
        # Votes that were replaced may still name it, so its row stays.
        db.execute(update(classes).where(classes.c.id.in_(dropped)).values(name=None, staged=False))
    mine = classes.c.pool_id == pool.id, classes.c.name.is_not(None)
    known = set(db.scalars(select(classes.c.name).where(*mine)))
    if new := [{"pool_id": pool.id, "name": name} for name in wanted if name not in known]:
        db.execute(insert(classes), new)
    db.execute(update(classes).where(*mine).values(staged=False))
    described = (one for one in listed if not isinstance(one, str) and "description" in one.model_fields_set)
    describe(db, pool, {one.name: one.description for one in described})
    pool.update(db, open_classes=not wanted)
