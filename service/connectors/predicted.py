"""Brings the predictions of the user's own models from a tool into the pool, as a source for each version."""

import io
import time
from collections import defaultdict
from typing import Any

from pydantic_core import to_json
from sqlalchemy import func, select

from schemas import kinds
from schemas.base import MAX_NAME
from schemas.problem import Refusal
from schemas.settings import settings
from service.base.chunks import Vote
from service.catalog import classes
from service.connectors.sync import Sync
from service.ingest import uploads
from service.loop import predicting
from service.store.database import read, slices
from service.store.tables import tasks

A_JOB = 200_000
REST = 10
"""Times as long as a reading took, before the next. A live model's predictions change all the time."""
AFTER_A_REFUSAL = 60
_LEFT_OUT = "The predictions of"
"""Begins the warning about a refusal."""


def _submit(sync: Sync, version: str, said: list[dict[str, Any]]) -> None:
    source = f"{sync.connection.kind}: {version}"[:MAX_NAME].strip()
    with read() as db:
        pool = sync.pool(db)
    for number, some in enumerate(slices(said, A_JOB)):
        body = {"source": source, "predictions": some, "replace": not number, "skip_unknown": True}
        examples = classes.examples(Vote(one["id"], one["label"]) for one in some)
        blob = uploads.spool(pool, io.BytesIO(to_json(body)))
        with sync.locked() as (db, locked):
            classes.rehearse(db, locked, examples)
            predicting.request(db, locked, kinds.StorePredictions(source=source), blob)


def pull(sync: Sync) -> None:
    """Only once the tasks have their items. A sync that is cut short reads them again, which changes nothing."""
    state, began = sync.state, time.time()
    if state.uploads or 0 < state.predicted_at - began < 3600:
        return
    versions, has_item = sync.tool.model_versions(), (sync.its_tasks, tasks.c.item.is_not(None))
    changed = {name for name, count in versions.items() if state.versions.get(name) != count}
    if (sync.details.warning or "").startswith(_LEFT_OUT):  # those are among the changed
        sync.details.warning = None
    if state.incomplete:
        with read() as db:
            joined = db.scalar(select(func.count()).where(*has_item))
        changed |= {name for name in versions if state.incomplete.get(name, joined) != joined}
    if changed:
        with read() as db:
            item_of = dict(db.execute(select(tasks.c.id, tasks.c.item).where(*has_item)).all())
        found: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        incomplete = {
            name: state.incomplete[name] for name in state.incomplete.keys() & versions.keys() - changed
        }
        for version, task, label, confidence in sync.tool.predictions():
            if version in changed and (item := item_of.get(task)):
                found[version][item] = {"id": item, "label": label, "confidence": confidence}
            elif version in changed:
                incomplete[version] = len(item_of)
        pause = REST * (time.time() - began)
        for version, by_item in found.items():
            try:
                _submit(sync, version, list(by_item.values()))
            except Refusal as refusal:  # labels must flow all the same
                sync.details.warning = f"{_LEFT_OUT} {version!r} were left out. {refusal}"
                pause = max(pause, AFTER_A_REFUSAL * settings().retry_scale)
                del versions[version]
        state.incomplete, state.predicted_at = incomplete, time.time() + pause
    state.versions = versions
