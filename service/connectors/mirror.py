"""Makes the votes of a tool's annotators equal to the answers on its tasks."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, select

from service.base.chunks import AnnotatorRole, Vote
from service.catalog import classes, items, marking
from service.catalog.pool import LockedPool, Pool
from service.catalog.votes import histories
from service.catalog.voting import Ballot
from service.connectors.base import ToolAnswer, mark_of
from service.connectors.sync import Sync
from service.loop import labels
from service.store.database import read, slices
from service.store.tables import tasks
from service.tasks.forms import essence

NO_TASK = "no task"
"""The annotator whose skip keeps an item that the tool cannot show out of batches, until it has a task."""
TICK = 0.001


def latest(answers: Iterable[ToolAnswer]) -> dict[str, ToolAnswer]:
    """Each annotator's answer on one item. No later skip takes back a label, and no later label a ground truth."""
    found: dict[str, ToolAnswer] = {}
    for answer in sorted(answers, key=lambda answer: answer.at):
        earlier = found.get(answer.user)
        if earlier and (earlier.label is not None, earlier.ground_truth) > (
            answer.label is not None,
            answer.ground_truth,
        ):
            found[f"{answer.user} again"] = answer
        else:
            found[answer.user] = answer
    return found


def about(text: str | None, stored: Iterable[Sequence[Any]]) -> list[ToolAnswer]:
    """A task's answers, but for the spans that were marked in another text."""
    answers = [ToolAnswer(*one) for one in stored]
    mark = mark_of(text) if any(one.marked for one in answers) else None
    return [one for one in answers if one.marked in (None, mark) or one.label is None]


def differences(
    item: str, wanted: dict[str, ToolAnswer], last: dict[str, Ballot], names: classes.Names
) -> Iterable[Vote]:
    """The votes that turn each annotator's `last` ballot into the `wanted` answer, or into none."""
    for annotator, answer in wanted.items():
        at, old = answer.at, last.get(annotator)
        if old:
            same = old.kind != "withdraw" and essence(names.label(old.label)) == essence(answer.label)
            if same and old.ground_truth == answer.ground_truth and at < old.at + TICK:
                continue
            at = max(at, old.at + TICK)  # deleting an annotation can bring back an older one
        role: AnnotatorRole = "no-task" if answer.user == NO_TASK else "person"
        kind: Literal["skip", "label"] = "skip" if answer.label is None else "label"
        yield Vote(item, answer.label, kind, annotator, at, role, answer.ground_truth)
    for annotator, old in last.items():
        if annotator not in wanted and old.kind != "withdraw":
            yield Vote(item, kind="withdraw", annotator=annotator, at=old.at + TICK)


def _pending(
    db: Connection, sync: Sync, pool: Pool, item_ids: Sequence[str]
) -> tuple[list[Vote], dict[str, int]]:
    rows = items.rows_of(db, pool, item_ids)
    answers: dict[str, list[ToolAnswer]] = defaultdict(list)
    texts = dict(marking.texts(db, pool, list(rows.values()))) if pool.task.marks_text else {}
    for task in db.execute(
        select(tasks.c.item, tasks.c.answers).where(sync.its_tasks, tasks.c.item.in_(rows))
    ):
        answers[task.item] += about(texts.get(rows[task.item]), task.answers)
    history, names = histories(db, pool, list(rows.values())), classes.Names(db, pool)
    cast: list[Vote] = []
    for item, row in rows.items():
        ballots = sorted(history[row], key=lambda ballot: ballot.at)
        last = {
            ballot.annotator: ballot for ballot in ballots if ballot.annotator.startswith(f"{sync.source}:")
        }
        found = (
            latest(answers[item])
            if item in answers
            else {NO_TASK: ToolAnswer(NO_TASK, None, pool.created_at)}
        )
        cast += differences(item, {f"{sync.source}:{user}": one for user, one in found.items()}, last, names)
    return cast, rows


def settle_locked(db: Connection, sync: Sync, pool: LockedPool, item_ids: Sequence[str]) -> None:
    cast, rows = _pending(db, sync, pool, item_ids)
    labels.store(db, pool, cast, rows)


def settle(sync: Sync, item_ids: Collection[str]) -> None:
    """Most polls bring nothing new, and take no lock."""
    for some in slices(list(item_ids), 2000):
        with read() as db:
            cast, _ = _pending(db, sync, sync.pool(db), some)
        if cast:
            with sync.locked() as (db, pool):
                settle_locked(db, sync, pool, list({vote.id for vote in cast}))
