"""Label posts that arrive together, and so may share a transaction."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import slow
from tests.support.data import blobs
from tests.support.servers import Api

AT = "2020-01-01T00:00:00Z"


@slow.MANY
@pytest.mark.parametrize("odd", [0.03, 0.4])
def test_each_post_gets_the_answer_and_the_effect_that_it_would_get_alone(api, odd):
    items, truth = blobs(400)
    pool, rng = api.new_pool(items, classes=sorted(set(truth.values()))), random.Random(0)
    kinds = ["unknown item", "unknown class", "respelt", "repeated", "dry run", "twin"]
    plan = {item: rng.choice(kinds) if rng.random() < odd else "plain" for item in truth}

    def post(item):
        kind, vote = plan[item], {"id": item, "label": truth[item], "annotator": "a", "at": AT}
        more = {
            "unknown item": [vote | {"id": "none"}],
            "unknown class": [vote | {"label": "none", "annotator": "b"}],
            "repeated": [vote | {"annotator": "earlier"}],
        }
        vote |= {"label": truth[item].upper()} if kind == "respelt" else {}
        body = {"labels": [vote, *more.get(kind, ())], "dry_run": kind == "dry run"}
        with Api(api.url) as own:
            reply = own.post(f"{pool}/labels", json=body, headers={"Idempotency-Key": pool + item}).json()
        return reply.get("code") or (reply["stored"], reply["unchanged"], len(reply["notes"]))

    earlier = [
        {"id": i, "label": truth[i], "annotator": "earlier", "at": AT} for i in plan if plan[i] == "repeated"
    ]
    api.ok("POST", f"{pool}/labels", {"labels": earlier})
    sent = [item for item in plan for _ in range(2 if plan[item] == "twin" else 1)]
    with ThreadPoolExecutor(24) as threads:
        replies = list(threads.map(post, sent))
    expected = {
        "unknown item": "unknown_item",
        "unknown class": "unknown_class",
        "respelt": (1, 0, 1),
        "repeated": (1, 1, 0),
    }
    assert replies == [expected.get(plan[item], (1, 0, 0)) for item in sent]
    assert [post(item) for item in sent[:20]] == replies[:20]
    stored = [item for item, kind in plan.items() if kind in ("plain", "respelt", "repeated", "twin")]
    assert {one["id"]: one["label"] for one in api.all(f"{pool}/labels")} == {i: truth[i] for i in stored}
    votes = Counter({one["name"]: one["votes"] for one in api.all(f"{pool}/annotators")})
    assert votes == Counter(a=len(stored), earlier=len(earlier))
