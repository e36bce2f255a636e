"""The check through the API. Its draws have no seed, so these pools hide no positive that a draw could find."""

import pytest

from tests.support.data import ids


class Screening:
    """A pool of 200 items, of which the 40 positives have been found."""

    def __init__(self, api, **fields):
        self.api, self.listed = api, fields.get("multi_label")
        self.pool = api.new_pool([{"id": n, "vector": [n]} for n in range(200)], **fields)
        self.say("spam", range(40))

    def say(self, label, items):
        vote = {"label": [label, "any"] if self.listed else label} if isinstance(label, str) else label
        self.api.ok("POST", f"{self.pool}/labels", {"labels": [{"id": item, **vote} for item in items]})

    def add(self, items, **fields):
        self.api.result(f"{self.pool}/items", {"items": [{"id": n, "vector": [-1]} for n in items], **fields})

    def draw(self, name="spam", **fields):
        return self.api.result(f"{self.pool}/recall-checks", {"class": name, **fields})

    def finish(self, name="spam"):
        drawn = []
        while batch := ids(self.draw(name)):
            self.say("ham", batch)
            drawn += batch
        assert self.now()["met"]
        progress = self.api.ok("GET", f"{self.pool}/progress")
        assert progress["state"] != "learning" or "you may stop looking" in progress["advice"]
        return drawn

    def now(self):
        (check,) = self.api.all(f"{self.pool}/recall-checks")
        return check


@pytest.fixture
def screening(hosts):
    return Screening(hosts("sqlite").api)


@pytest.mark.parametrize("multi_label", [False, True])
def test_samples_add_up_to_the_target(api, multi_label):
    screening = Screening(api, multi_label=multi_label)
    assert api.all(f"{screening.pool}/recall-checks") == []
    first = screening.draw(size=50)
    assert (first["purpose"], {item["suggestion"] for item in first["items"]}) == ("check", {None})
    assert (screening.now()["missed_at_most"], screening.now()["to_read"]) == (160, 104)
    screening.say("ham", ids(first))
    assert (screening.now()["met"], screening.now()["to_read"]) == (False, 54)
    assert len(screening.finish()) == 54
    check = screening.now()
    assert [check[name] for name in ("class", "found", "unread", "missed_at_most")] == ["spam", 40, 56, 2]
    assert [(one["frame"], one["drawn"]) for one in check["samples"]] == [(160, 50), (110, 54)]
    assert "at most 2 of the 56 unread" in check["statement"] and "95.2%" in check["statement"]
    api.ok("DELETE", screening.pool)


def test_a_correction_takes_the_statement_back_and_another_restores_it(screening):
    drawn = screening.finish()
    screening.say("spam", drawn[:1])
    assert (screening.now()["met"], screening.now()["samples"][0]["positive"]) == (False, 1)
    screening.say("ham", drawn[:1])
    assert screening.now()["met"]
    screening.say("ham", range(10))
    assert (screening.now()["met"], screening.now()["found"]) == (False, 30)


@pytest.mark.parametrize("doubt", ["skipped", "withdrawn", "deleted", "replaced"])
def test_a_drawn_item_without_an_answer_counts_as_positive(screening, doubt):
    item = screening.finish()[0]
    if doubt == "deleted":
        screening.api.ok("DELETE", f"{screening.pool}/items/{item}")
    elif doubt == "replaced":
        screening.add([item], replace=True)
    else:
        screening.say({doubt: True}, [item])
    assert (screening.now()["met"], screening.now()["samples"][0]["unanswered"]) == (False, 1)
    assert (screening.finish() == [item]) == (doubt in ("skipped", "withdrawn"))


def test_releasing_a_sample_gives_no_new_one(screening):
    first = screening.draw()
    assert (screening.draw()["items"], screening.now()["met"]) == ([], False)
    screening.api.ok("DELETE", f"/v1/batches/{first['id']}")
    assert sorted(screening.finish()) == sorted(ids(first))


def test_an_item_that_nobody_can_label_is_offered_twice_and_then_counts_as_missed(screening):
    odd, *others = ids(screening.draw())
    screening.say("ham", others)
    screening.say({"skipped": True}, [odd])
    assert ids(screening.draw()) == [odd]
    screening.say({"skipped": True}, [odd])
    assert odd not in screening.finish()
    assert screening.now()["missed_at_most"] == 2


def test_items_in_other_batches_are_drawn_but_not_offered_twice(screening):
    leased = ids(screening.api.result(f"{screening.pool}/batches", {"size": 100, "strategy": "random"}))
    batch = screening.draw()
    assert not set(ids(batch)) & set(leased) and "open batches" in batch["notes"][-1]
    screening.say("ham", ids(batch))
    assert not screening.now()["met"]
    screening.say("ham", leased)
    assert screening.now()["met"]


def test_a_few_arrivals_are_read_and_many_begin_a_new_series(screening):
    screening.finish()
    screening.add(range(200, 205))
    assert (screening.now()["met"], screening.now()["missed_at_most"]) == (False, 7)
    assert screening.finish() == [str(n) for n in range(200, 205)]
    screening.add(range(300, 600))
    assert screening.now()["to_read"] < 300
    assert "begins again" in screening.draw(size=10)["notes"][1]
    assert [one["frame"] for one in screening.now()["samples"]] == [356]


def test_deleting_unread_items_leaves_the_statement_true(screening):
    unread = sorted(set(map(str, range(40, 200))) - set(screening.finish()))
    screening.api.ok("DELETE", f"{screening.pool}/items/{unread[0]}")
    assert (screening.now()["met"], screening.now()["unread"]) == (True, 55)


def test_it_follows_a_rename_and_is_judged_anew_after_a_merge(screening):
    screening.finish()
    screening.api.ok("PATCH", f"{screening.pool}/classes/spam", {"name": "junk"})
    assert (screening.now()["class"], screening.now()["met"]) == ("junk", True)
    screening.api.ok("PATCH", f"{screening.pool}/classes/junk", {"name": "ham"})
    assert [screening.now()[name] for name in ("class", "met", "found")] == ["ham", False, 144]


def test_a_class_that_has_not_been_found_is_refused(hosts):
    screening = Screening(api := hosts("sqlite").api, classes=["spam", "ham"])
    reply = api.post(f"{screening.pool}/recall-checks", json={"class": "spma"})
    assert (reply.json()["code"], reply.json()["field"]) == ("unknown_class", "class")
    assert (
        "Find some first" in api.job(f"{screening.pool}/recall-checks", {"class": "ham"})["error"]["detail"]
    )
