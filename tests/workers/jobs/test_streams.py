"""Small uploads that wait in a row are stored together, and each ends as it would have alone."""

import json
import random

from sqlalchemy import func, select

from schemas.settings import settings
from service.store import tables
from service.store.database import read
from tests.support import slow
from tests.support.data import blobs
from tests.support.spans import corpus, document
from tests.support.store import make_pool, work_off
from workers.pool_data import streaming, upkeep

pytestmark = slow.MANY

ITEMS, TRUTH = blobs(500)


def begun(http, name, count, **fields):
    make_pool(name, **fields)
    http.post(f"/v1/pools/{name}/items", json={"items": ITEMS[:count]})
    work_off()
    return f"/v1/pools/{name}"


def drawn(rng):
    """Mostly new items. Some have no id, repeat one, change one, or have a label that is odd or one too many."""
    items = []
    for item in rng.sample(ITEMS[:150], rng.choice([1, 1, 1, 3])):
        changed = {"vector": [0, 0, 0, 1]} if rng.random() < 0.1 else {}
        extra = rng.choice([{}, {}, {"data": {"k": 1}}, {"label": rng.choice(["Cat", "cat", "dog", "eel"])}])
        items.append(item | changed | extra)
    if rng.random() < 0.1:
        items = [{"vector": item["vector"]} for item in items]
    return {"items": items, "replace": rng.random() < 0.1, "dry_run": rng.random() < 0.05}


def played(http, name):
    rng, pool = random.Random(1), begun(http, name, 10)
    replies = [http.post(f"{pool}/items", json=drawn(rng)).json for _ in range(50)]
    queued = [reply["id"] for reply in replies if "id" in reply]
    http.post(f"/v1/jobs/{queued[3]}/cancel")
    work_off()
    ended = [http.get(f"/v1/jobs/{job}").json for job in queued]
    items = http.get(f"{pool}/items?limit=1000").json["results"]
    return [(job["status"], job["result"], job["error"]) for job in ended], items


def segments():
    with read() as db:
        return db.scalar(select(func.count()).select_from(tables.segments))


def test_each_upload_of_a_stream_ends_as_it_would_alone(http, monkeypatch):
    monkeypatch.setattr(settings(), "max_classes", 2)
    together = played(http, "together")
    few = segments()
    monkeypatch.setattr(streaming, "together", lambda attempt: None)
    assert together == played(http, "alone")
    assert few < (segments() - few) * 0.7


def test_a_stream_writes_no_file_until_it_is_merged_and_costs_no_new_fit(http, tmp_path):
    def files():
        return {path for path in (tmp_path / "blobs").rglob("*") if path.is_file()}

    pool = begun(http, "p", 400)
    before, sizes = files(), []
    for item in ITEMS[400:470]:
        http.post(f"{pool}/items", json={"items": [item]})
        work_off()
        sizes.append(sum(path.stat().st_size for path in files() - before))
    assert sizes[60] == 0 and 0 < sizes[-1] < 70 * 2000
    assert segments() < 10
    http.post(f"{pool}/labels", json={"labels": [{"id": i, "label": TRUTH[i]} for i in list(TRUTH)[:6]]})
    http.post(f"{pool}/models", json={})
    work_off("train")
    exported = map(json.loads, http.get(f"{pool}/export").data.splitlines())
    assert {row["id"]: row["label"] for row in exported} == dict(list(TRUTH.items())[:470])


def test_small_files_of_a_span_pool_are_merged_and_those_with_many_words_are_not(http, monkeypatch):
    monkeypatch.setattr(upkeep, "MANY", 4)
    monkeypatch.setattr(streaming, "together", lambda attempt: None)
    make_pool("p", task="spans", features={"text": "lexical"})
    items, truth = corpus(60)
    books = [{"id": f"book {n}", "text": document(random.Random(n), 450)[0]} for n in range(2)]
    for some in (*([book] for book in books), *(items[at : at + 10] for at in range(0, 60, 10))):
        http.post("/v1/pools/p/items", json={"items": some})
        work_off()
    with read() as db:
        sizes = db.scalars(select(tables.segments.c.size).order_by(tables.segments.c.id)).all()
    assert sizes[:2] == [1, 1] and len(sizes) <= 4 and sum(sizes) == 62
    labels = [{"id": one, "label": truth[one]} for one in list(truth)[:50]]
    http.post("/v1/pools/p/labels", json={"labels": labels})
    http.post("/v1/pools/p/models", json={})
    work_off("train")
    exported = {
        row["id"]: row["label"] for row in map(json.loads, http.get("/v1/pools/p/export").data.splitlines())
    }
    assert sum(exported[one] == truth[one] for one in list(truth)[50:]) >= 8
