"""`ask`, against a simulated LLM."""

import json
import math
from collections import Counter
from itertools import pairwise

import pytest

from nextbatch import Conflict, Invalid, Pool, Unauthorized, Unavailable
from nextbatch.client.llm import Completion
from nextbatch.client.prompts import Answer, ClassPrompt
from tests.nextbatch.cli.files import photo
from tests.service.connectors.connected import WORDS, texts
from tests.support.llm import Llm, answering, completion, fault, text_of

TRUTH = texts(150)
right = answering(TRUTH.get)


@pytest.fixture
def pool(pool):
    pool.update(classes={name: f"about {words[0]}" for name, words in WORDS.items()})
    pool.add([{"id": text, "text": text, "data": {"private": "secret"}} for text in TRUTH])
    return pool


def test_the_answers_become_predictions_that_teach_the_pool_and_never_votes(pool, host, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-user")
    shown = dict(list(TRUTH.items())[:6])
    pool.label(shown)
    with Llm(right) as llm:
        asked = pool.ask(llm.url, "some/model", budget=70, instructions="They are headlines.")
    assert (asked.calls, asked.unusable, asked.prompt_tokens, asked.completion_tokens) == (70, 0, 7000, 350)
    assert len(set(map(text_of, llm.bodies))) == 70 and set(map(text_of, llm.bodies)) & set(shown)
    assert llm.keys == {"Bearer sk-of-the-user"} and "sk-of-the-user" not in host.log.read_text()
    for body in llm.bodies:
        system, *examples, _ = (message["content"] for message in body["messages"])
        assert '- "food": about bread' in system and "They are headlines." in system
        assert {json.loads(one)["text"] for one in examples[::2]} == set(shown) - {text_of(body)}
        assert body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"] == list(WORDS)
        assert "secret" not in json.dumps(body)
    rows = list(pool.export())
    assert Counter(row.source for row in rows) == {"human": 6, "suggested": 144}
    assert sum(row.label == TRUTH[row.id] for row in rows) > 140
    assert [(one.name, one.predictions) for one in pool.sources()] == [("some/model", 70)]


def test_no_item_is_paid_for_twice_whatever_stops_a_run(pool, monkeypatch):
    def reply(body):
        if len(llm.bodies) == 25:
            return fault(429, "You exceeded your quota.", code="insufficient_quota")
        paid.append(text_of(body))
        return completion("I cannot say.") if len(paid) % 7 == 0 else right(body)

    def away(*_, **__):
        raise Unavailable("No answer.", "no_answer")

    paid = []
    with Llm(reply) as llm:
        with monkeypatch.context() as patched, pytest.raises(Unavailable, match="quota"):
            patched.setattr(Pool, "add_predictions", away)
            pool.ask(llm.url, "m", budget=60)
        assert not list(pool.sources())
        before, asked = len(paid), pool.ask(llm.url, "m", budget=60)
        assert (asked.earlier, asked.calls) == (before, 60 - before)
        assert pool.ask(llm.url, "m", budget=60).calls == 0
        pool.ask(llm.url, "m", budget=1000)
    assert sorted(paid) == sorted(set(paid)) and len(paid) > 100
    [source] = pool.sources()
    assert (source.predictions + source.abstained, source.abstained) == (len(paid), len(paid) // 7)


def test_limits_on_the_rate_are_kept(pool):
    def reply(body):
        return fault(429, "Slow down.", {"Retry-After": "0.4"}) if len(llm.bodies) == 2 else right(body)

    with Llm(reply) as llm:
        assert pool.ask(llm.url, "m", budget=3, parallel=1).calls == 3
    assert llm.times[2] - llm.times[1] >= 0.4 and llm.bodies[2] == llm.bodies[1]
    with Llm(right) as llm:
        pool.ask(llm.url, "paced", budget=8, rate=600)
    assert sum(later - earlier for earlier, later in pairwise(llm.times)) > 0.35


def test_what_an_endpoint_refuses_is_done_without(pool):
    def reply(body):
        if "temperature" in body:
            return fault(400, "Only the default value is supported.", param="temperature")
        if body["response_format"]["type"] == "json_schema":
            return fault(400, "This response_format type is unavailable.")
        return fault(400, "Filtered.", code="content_filter") if len(llm.bodies) == 5 else right(body)

    with Llm(reply) as llm:
        asked = pool.ask(llm.url, "m", budget=6, extra={"seed": 1})
    assert (asked.calls, asked.unusable, len(llm.bodies)) == (6, 1, 8)
    assert llm.bodies[-1].keys() == {"model", "messages", "logprobs", "response_format", "seed"}
    assert '"confidence"' in llm.bodies[-1]["messages"][0]["content"]  # since no probabilities came


def test_faults_name_their_cause_and_not_the_key(client, pool, name):
    with Llm(lambda body: fault(401, "Incorrect key: sk-wrong")) as llm:
        with pytest.raises(Unauthorized, match="Incorrect key: …"):
            pool.ask(llm.url, "m", budget=5, key="sk-wrong")
        with pytest.raises(Invalid, match="usually ends in /v1"):
            pool.ask(llm.url.removesuffix("/v1"), "m", budget=5, key="")
        with pytest.raises(Conflict, match="needs classes"):
            client.create_pool(f"{name}-open").ask(llm.url, "m", budget=5)
    with Llm(lambda body: completion("Bananas")) as llm, pytest.raises(Invalid, match="It was 'Bananas'"):
        pool.ask(llm.url, "m", budget=100, parallel=1)
    assert len(llm.bodies) < 15 and pool.info().classes == list(WORDS)


def test_an_uploaded_image_goes_inline(client, name):
    for colour in ("red", "blue"):
        photo(f"photos/{colour}.png", colour)
    pool = client.create_pool(name, classes=["red", "blue"], features={"image": "classic"})
    pool.add("photos")
    with Llm(lambda body: completion("red")) as llm:
        assert pool.ask(llm.url, "m", budget=5).calls == 2
    [part] = llm.bodies[0]["messages"][-1]["content"]
    assert part["image_url"]["url"].startswith("data:image/")


def read(content, logprobs=None, multi_label=False):
    choice = Completion(**completion(content, logprobs)[2]).choices[0]
    return ClassPrompt(dict.fromkeys(["Spam", "ham", "7"]), multi_label, None).read(choice, None)


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ('{"label": "ham", "confidence": 0.7}', Answer("ham", 0.7)),
        ('<think>{"label": "ham"}?</think>```json\n{"label": "spam", "confidence": 70}\n```', Answer("Spam")),
        (" **Spam**.", Answer("Spam")),
        ('{"label": 7}', Answer("7")),
        ('{"label": "eggs"}', Answer(None)),
        ('{"label": ["ham", "Spam"]}', Answer(None)),
        ("It is not spam", Answer(None)),
        ('{"label": "ha', Answer(None)),
        (None, Answer(None)),
    ],
)
def test_only_a_known_class_is_accepted(content, answer):
    assert read(content) == answer


def test_several_classes_are_accepted_all_or_none():
    labels = [
        read(json.dumps({"label": one}), multi_label=True).label
        for one in (["ham", "spam"], [], ["ham", "x"])
    ]
    assert labels == [["ham", "Spam"], [], None]


def test_the_confidence_is_the_chance_of_the_labels_own_tokens():
    tokens = [('{"', -1), ("label", -1), ('":', -1), (' "', -1), ("Sp", -0.2), ("am", -0.1), ('"}', -1)]
    assert read("".join(token for token, _ in tokens), tokens).confidence == pytest.approx(math.exp(-0.3))


def test_a_refusal_is_held_against_an_item_only_while_the_endpoint_takes_others(pool):
    def reply(body):
        return fault(400, "No.") if len(llm.bodies) == 3 or len(llm.bodies) > 6 else right(body)

    with Llm(reply) as llm, pytest.raises(Invalid, match="answered 400: No"):
        pool.ask(llm.url, "m", budget=30, parallel=1)
    assert [(one.predictions, one.abstained) for one in pool.sources()] == [(4, 1)]


def test_a_class_that_is_renamed_during_a_run_does_not_come_back(pool):
    def reply(body):
        if len(llm.bodies) == 20:
            pool.rename_class("food", "meals")
        return completion(
            json.dumps({"label": "meals" if "meals" in body["messages"][0]["content"] else "food"})
        )

    pool.update(classes=None)
    with Llm(reply) as llm:
        pool.ask(llm.url, "m", budget=60, parallel=1)
    assert "food" not in pool.info().classes and [one.predictions for one in pool.sources()] == [10]
