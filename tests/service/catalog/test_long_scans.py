"""Work that reads all of a pool's votes does so once, and not under the pool's lock."""

from contextlib import contextmanager

import pytest
from sqlalchemy import event, select

from schemas.problem import Refusal
from service.base.chunks import Vote
from service.catalog import annotators, classes
from service.catalog.pool import load_pool, lock_pool
from service.loop import labels
from service.loop.deleting import delete_items
from service.store import tables
from service.store.database import engine, read, write
from tests.support.store import in_process, make_pool

ROWS = 40


@pytest.fixture(params=["sqlite", "postgres"])
def pool_id(request, tmp_path, monkeypatch):
    with in_process(request.param, monkeypatch, DATA_DIR=tmp_path):
        made = make_pool("p", multi_label=True)
        with write() as db:
            items = [{"pool_id": made, "row": row, "id": str(row), "digest": 0} for row in range(ROWS)]
            db.execute(tables.items.insert(), items)
            lock_pool(db, made).update(db, row_count=ROWS, item_count=ROWS)
        yield made


def vote(pool_id, *cast, staged=False):
    with write() as db:
        labels.store(db, lock_pool(db, pool_id), cast, {one.id: int(one.id) for one in cast}, staged=staged)


@contextmanager
def reads_of_votes():
    found = []

    def note(_db, _cursor, statement, *_):
        found.extend([statement] * ("FROM votes" in statement))

    event.listen(engine(), "before_cursor_execute", note)
    yield found
    event.remove(engine(), "before_cursor_execute", note)


def test_a_class_is_dropped_in_a_few_reads_however_many_labels_once_held_it(pool_id):
    kept = [f"class {row}" for row in range(ROWS)]
    vote(pool_id, *(Vote(str(row), ["old", name]) for row, name in enumerate(kept)))
    vote(pool_id, *(Vote(str(row), [name]) for row, name in enumerate(kept)))
    with reads_of_votes() as reads, write() as db:
        classes.list_only(db, pool := lock_pool(db, pool_id), kept)
        assert list(classes.Names(db, pool).of.values()) == kept
    assert len(reads) <= 3


@pytest.mark.parametrize("late", [Vote("1", ["old"]), Vote(str(ROWS), ["old"]), Vote("1", ["newer"])])
def test_a_vote_between_the_look_and_the_lock_keeps_its_class(pool_id, late):
    vote(pool_id, Vote("0", ["old"]), Vote("0", ["kept"]))
    with read() as db:
        found = classes.droppable(db, load_pool(db, pool_id), ["kept"])
    vote(pool_id, late, staged=late.id == str(ROWS))
    with pytest.raises(Refusal, match=f"'{late.label[0]}' has votes"), write() as db:
        classes.list_only(db, lock_pool(db, pool_id), ["kept"], found)


def test_an_annotator_who_votes_between_the_look_and_the_lock_is_not_forgotten(pool_id):
    vote(pool_id, *(Vote("0", [], annotator=name) for name in ("gone", "back", "staged")))
    with write() as db:
        delete_items(db, lock_pool(db, pool_id), [0])
    with read() as db:
        unused = annotators.unused(db, load_pool(db, pool_id))
    vote(pool_id, Vote("1", [], annotator="back"))
    vote(pool_id, Vote(str(ROWS), [], annotator="staged"), staged=True)
    with write() as db:
        annotators.forget(db, lock_pool(db, pool_id), unused)
        assert set(db.scalars(select(tables.annotators.c.name))) == {"back", "staged"}
