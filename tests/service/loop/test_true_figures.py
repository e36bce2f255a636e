"""Random histories of a pool whose truth is known, after each step of which every figure must hold."""

import re

import numpy as np
import pytest

from tests.service.loop.test_auto_labels import judged
from tests.support import slow
from tests.support.data import blobs, export, ids, label

pytestmark = slow.MANY

SILENT = {"unanswered": "not answered", "skipped": "skipped", "removed": "deleted or replaced"}


class History:
    def __init__(self, api, seed):
        items, self.truth = blobs(700, spread=1.6)
        self.api, self.rng, self.pool = api, np.random.default_rng(seed), api.new_pool(items)
        self.uploads, self.audits, self.kinds = 0, {}, sorted(set(self.truth.values()))
        self.label(list(self.truth)[:24])

    def label(self, item_ids, labels=None, **options):
        label(self.api, self.pool, self.truth | (labels or {}), item_ids, **options)

    def some(self, state, share):
        found = self.api.all(f"{self.pool}/items", state=state)
        return [item["id"] for item in found if self.rng.random() < share]

    def runs(self):
        return self.api.all(f"{self.pool}/auto-labels")

    def remove(self, item_ids):
        for item in item_ids:
            self.api.ok("DELETE", f"{self.pool}/items/{item}")
            del self.truth[item]

    def audit(self):
        rng = self.rng
        target = {str(rng.choice(["precision", "accuracy"])): float(rng.choice([0.55, 0.8, 0.95]))}
        job = self.api.job(f"{self.pool}/auto-labels", target | {"seed": int(rng.integers(1000))})
        if batch := job["result"]:
            self.audits[batch["id"]] = asked = ids(batch)
            slips = {i: str(rng.choice(self.kinds)) for i in asked if rng.random() < 0.03}
            self.label(asked[: rng.choice([None, None, -3, -15])], slips)
            self.remove([i for i in asked if rng.random() < 0.02])
            self.api.ok("DELETE", f"/v1/batches/{batch['id']}")

    def second_opinions(self):
        path = f"{self.pool}/auto-labels/{self.runs()[0]['id']}/second-opinions"
        if (reply := self.api.post(path, json={})).status_code != 409:
            self.label(ids(reply.json()), annotator=f"opinion {self.rng.integers(1000)}")

    def upload(self):
        self.uploads += 1
        late, truth = blobs(300, seed=self.uploads, spread=self.rng.choice([0.3, 3]))
        self.truth |= {i: name if name in self.kinds else "class 0" for i, name in truth.items()}
        self.api.result(f"{self.pool}/items", {"items": late})

    def override(self):
        self.label([i for i in self.some("auto", 0.8) if self.truth[i] != "class 1"])

    def withdraw(self):
        votes = [{"id": i, "withdrawn": True} for i in self.some("labelled", 0.1)]
        self.api.ok("POST", f"{self.pool}/labels", {"labels": votes})

    def delete(self):
        self.remove(self.some("labelled", 0.03) + self.some("auto", 0.02))

    def merge(self):
        self.api.ok("PATCH", f"{self.pool}/classes/class 2", {"name": "class 0"})
        self.truth = {i: "class 0" if name == "class 2" else name for i, name in self.truth.items()}
        self.kinds.remove("class 2")

    def split(self):
        members = [i for i, name in self.truth.items() if name == "class 1"]
        self.truth |= dict.fromkeys(members[::2], "a part")
        self.label([i for i in self.some("labelled", 1) if self.truth[i] == "a part"], ground_truth=True)

    def undo(self):
        self.api.ok("DELETE", f"{self.pool}/auto-labels/{self.rng.choice(self.runs())['id']}")


def check_run(run, asked, records):
    assert run["errors"] == run["wrong"] + sum(run[name] for name in SILENT)
    if run["status"] == "undone":
        return
    left = [records[item] for item in asked if item in records]
    assert run["unanswered"] == sum(record["source"] != "human" for record in left)
    assert run["removed"] <= len(asked) - len(left)
    assert sum(one["count"] for one in run["confusions"]) <= run["wrong"]
    assert run["status"] == "applied" or run["cause"]
    if said := re.search(r"agreed with (\d+) of the audit's (\d+) answers", run["advice"] or ""):
        assert int(said[1]) == len(asked) - run["errors"] == int(said[2]) - run["wrong"]
    if run["cause"] == "unanswered":
        assert run["errors"] > run["wrong"]
        for name, words in SILENT.items():
            assert bool(re.search(rf" {run[name]} \w+ {words}", run["advice"])) == (run[name] > 0)


@pytest.mark.parametrize("seed", range(3))
def test_every_figure_is_true_after_any_history(hosts, seed):
    past, checked = History(api := hosts("sqlite").api, seed), 0
    steps = ["upload", "upload", "audit", "audit", "second_opinions", "override", "withdraw", "undo"]
    steps += ["delete", "merge", "split"]
    for step in ["audit", *past.rng.permutation(steps), "audit"]:
        getattr(past, step)()
        judged(api, past.pool)
        progress, records = api.ok("GET", f"{past.pool}/progress"), export(api, past.pool)
        right = [one["label"] == past.truth[i] for i, one in records.items() if one["source"] == "auto"]
        assert sum(run["standing"] for run in progress["audits"]) == len(right)
        assert (progress["state"] == "done") == all(
            one["source"] in ("auto", "human") for one in records.values()
        )
        for run in progress["audits"]:
            check_run(run, past.audits[run["batch"]], records)
        if not (proven := progress["automatic"]):
            assert (right, "auto-labelled" in progress["advice"]) == ([], False)
            continue
        said = re.match(
            r"([\d,]+) items? \w+ auto-labelled at a precision of at least ([\d.]+)%", progress["advice"]
        )
        assert int(said[1].replace(",", "")) == proven["items"] == len(right)
        assert float(said[2]) / 100 <= proven["precision"] + 1e-9 <= np.mean(right) + 2e-9
        assert proven["export_accuracy"] <= 1 - right.count(False) / len(records) + 1e-9
        checked += 1
    assert checked >= 3
