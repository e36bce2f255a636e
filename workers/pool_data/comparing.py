"""Compares a new model with the last point in its pool's history."""

import numpy as np
from sqlalchemy import select

from service.catalog import classes
from service.catalog.predictions import Predictions
from service.loop import models
from service.loop.models import Movement
from service.store.database import read
from service.store.tables import labels
from workers.learning import drift
from workers.learning.labels import memberships
from workers.pool_data import learners
from workers.pool_data.snapshots import DELETED, UNLABELLED, Snapshot


def movement(snapshot: Snapshot, kind: str, new: Predictions) -> Movement:
    """Merging two classes changes no prediction."""
    pool, layout = snapshot.pool, snapshot.layout
    with read() as db:
        last = next(iter(models.milestones(db, pool, kind, 1)), None)
        if last is None or (old := models.predictions(last)) is None:
            return Movement()
        names = classes.Names(db, pool)
        since = labels.c.pool_id == pool.id, labels.c.revision > (last.revision or pool.revision)
        voted = db.execute(
            select(labels.c.row, labels.c.label).where(*since, labels.c.state == "labelled")
        ).all()
    numbers: dict[str, int] = {}

    def numbered(stored: list[str]) -> np.ndarray:
        current = {label: label if names.intact else names.current(label) for label in set(stored)}
        return np.array([*(numbers.setdefault(current[label], len(numbers)) for label in stored), -1])

    before, after = (numbered(list(side.labels))[side.codes_at(layout.rows)] for side in (old, new))
    # What the latest labels found counts, whether or not the model has learnt it.
    at = layout.positions(np.array([row for row, _ in voted], np.int64))
    after[at[at >= 0]] = numbered([label for _, label in voted])[:-1][at >= 0]
    live = drift.distinct(snapshot.features, np.flatnonzero(snapshot.states != DELETED))
    both = live[before[live] >= 0]
    sets = [pool.task.classes_in(label) for label in numbers]
    rare = drift.rare_changed(before[both], after[both], memberships(sets, max(names.of, default=0) + 1))
    revised = len(voted) > len(snapshot.labels) - last.labels
    unlabelled = drift.distinct(snapshot.features, np.flatnonzero(snapshot.states == UNLABELLED))
    if not len(unlabelled):
        return Movement(revised=revised)
    earlier, arrived = unlabelled[before[unlabelled] >= 0], unlabelled[before[unlabelled] < 0]
    strange = len(arrived) * drift.unfamiliar(snapshot.features, snapshot.labels.rows, earlier, arrived)
    moved = (
        learners.of_task(pool.task).changed(list(numbers), before[earlier], after[earlier])
        if len(earlier)
        else 0
    )
    changed = (moved * len(earlier) + strange) / (len(earlier) + strange)
    return Movement(float(changed), rare, strange / len(unlabelled), revised)
