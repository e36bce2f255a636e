import pytest

from tests.support.data import blobs
from tests.support.store import make_pool, work_off
from workers.jobs import predictions


@pytest.mark.parametrize(("first", "last", "label"), [(-3, 2, ["a"]), (90, 0.8, [])])
def test_a_last_short_chunk_has_the_scale_of_those_before_it(http, monkeypatch, first, last, label):
    """Alone, a logit of 2 would pass for 2%, and 0.8% for a chance."""
    monkeypatch.setattr(predictions, "slices", lambda given: ([one] for one in given))
    make_pool("p", multi_label=True)
    http.post("/v1/pools/p/items", json={"items": (items := blobs(2)[0])})
    said = [
        {"id": item["id"], "scores": {"a": score}} for item, score in zip(items, (first, last), strict=True)
    ]
    work_off()
    http.post("/v1/pools/p/predictions", json={"source": "s", "predictions": said})
    work_off()
    assert http.get(f"/v1/pools/p/items/{items[1]['id']}").json["predictions"][0]["label"] == label
