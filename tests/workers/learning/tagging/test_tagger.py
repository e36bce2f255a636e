import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.spans import document, sentence
from workers.encoders.words import encode_words
from workers.learning.audit.quality import ratio
from workers.learning.tagging import picking
from workers.learning.tagging.ridge import Ridge
from workers.learning.tagging.tagger import QUICK, Effort, Pool, train
from workers.learning.tagging.words import Marks, Words

CLASSES = {"person": 7, "town": 3}


def pool_of(made):
    truth = [tuple((one["start"], one["end"], CLASSES[one["label"]]) for one in spans) for _, spans in made]
    return Pool(Words(*encode_words([text for text, _ in made], None))), truth


def marks(truth, rows):
    return Marks.of(rows, [truth[row] for row in rows])


@pytest.fixture(scope="module")
def sentences():
    rng = random.Random(0)
    return pool_of([sentence(rng) for _ in range(300)])


def right(pool, truth, labelled):
    rest = np.arange(100, 300)
    found = train(pool, marks(truth, range(labelled)), QUICK).predict(pool.corpus, rest)
    return np.mean(
        [spans == truth[row] for row, spans in zip(rest, found.spans, strict=True)]
    ), found.confidence.mean()


def test_confidence_follows_the_share_of_texts_that_are_right(sentences):
    (few, unsure), (many, sure) = right(*sentences, 6), right(*sentences, 100)
    assert few < many and unsure < sure and many > 0.9 and sure == pytest.approx(many, abs=0.1)


def test_a_good_source_helps_and_a_useless_one_does_no_harm(sentences):
    pool, truth = sentences
    good, useless = marks(truth, range(300)), Marks.of(range(300), [[(0, 9, 3)]] * 300)
    alone, helped, misled = (
        right(replace(pool, sources=said), truth, 12)[0]
        for said in ({}, {"a": good, "b": useless}, {"b": useless})
    )
    assert helped > max(alone + 0.1, 0.95) and misled > alone - 0.07


def test_one_long_document_teaches_another_within_a_bounded_effort():
    pool, truth = pool_of([document(random.Random(seed), 400) for seed in (0, 1)])
    model = train(pool, marks(truth, [0]), Effort(words=3000, landmarks=400, tried=500))
    found = model.predict(pool.corpus, np.array([1]))
    assert len(set(found.spans[0]) & set(truth[1])) > 0.95 * max(len(truth[1]), len(found.spans[0]))


def test_picks_go_to_the_unknown_at_the_least_cost():
    rng, strange = random.Random(0), "Zorblax quoted Xanthippe"
    made = [sentence(rng) for _ in range(60)] + [(strange + " and so on" * 20, []), (strange, []), ("", [])]
    pool, truth = pool_of(made)
    labels = marks(truth, range(50))
    picks = picking.worth_labelling(
        pool, train(pool, labels, QUICK), labels.rows, np.arange(50, 63), 13, 0
    ).tolist()
    assert sorted(picks) == list(range(50, 63)) and picks[-1] == 62
    assert picks.index(61) < min(3, picks.index(60))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.text("ab 中😀\u0301\r\n", max_size=12), min_size=1, max_size=4),
    st.randoms(use_true_random=False),
)
def test_any_texts_and_any_spans_give_spans_that_fit(texts, rng):
    """Spans may overlap, cut a word or hold only spaces."""
    spans = [
        [
            (*sorted(rng.sample(range(len(text) + 1), 2)), rng.randint(1, 2))
            for _ in range(rng.randint(0, 3) if text else 0)
        ]
        for text in texts
    ]
    rows = np.arange(len(texts))
    pool, labels = (
        Pool(Words(*encode_words(texts, None)), {"copy": Marks.of(rows, spans)}),
        marks(spans, rows[1:]),
    )
    model = train(pool, labels, QUICK) if pool.trainable(labels) else None
    assert sorted(picking.worth_labelling(pool, model, rows[:0], rows, len(rows), 0)) == rows.tolist()
    assert np.isfinite(picking.suspicions(pool, labels)).all()
    if model:
        found = model.predict(pool.corpus, rows)
        assert np.isfinite(found.margin).all()
        for text, own in zip(texts, found.spans, strict=True):
            edges = [edge for span in own for edge in span[:2]]
            assert edges == sorted(edges) and all(start < end <= len(text) for start, end, _ in own)


def test_a_span_takes_the_words_that_it_touches_and_the_longer_of_two_keeps_them():
    words = Words(*encode_words(["Bank of England's chief", "New Yorkers"], None))
    given = Marks.of([1, 0], [[(0, 8, 1), (3, 4, 0)], [(0, 15, 0), (8, 15, 1)]])
    assert given.tags(words, np.arange(2)).spans(words) == [((0, 15, 0),), ((0, 11, 1),)]


def test_intervals_of_a_share_of_spans_hold_although_a_texts_spans_fail_together():
    rng = np.random.default_rng(0)
    among = rng.poisson(4, 4000)
    hits = among * (rng.random(4000) < np.repeat([0.97, 0.6], [1000, 3000]))
    held = []
    for _ in range(300):
        drawn = np.r_[rng.choice(1000, 200, replace=False), 1000 + rng.choice(3000, 80, replace=False)]
        found = ratio(hits[drawn], among[drawn], np.repeat([1000 / 200, 3000 / 80], [200, 80]))
        held.append(found.low <= hits.sum() / among.sum() <= found.high)
    assert 0.92 <= np.mean(held) < 1


def peak_megabytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_book_is_read_in_pieces_that_cut_no_span():
    rng = random.Random(0)
    pool, truth = pool_of([*(sentence(rng) for _ in range(100)), document(rng, 1500)])
    labels, book = marks(truth, range(100)), np.array([100])
    whole = train(pool, labels, QUICK)
    model, steps = replace(whole, classes=np.arange(1000), own=widened(whole, 1000)), []
    found, megabytes = peak_megabytes(lambda: model.predict(pool.corpus, book, steps.append))
    assert megabytes < 300 and len(steps) > 5
    expected = set(whole.predict(pool.corpus, book).spans[0])
    assert len(expected.symmetric_difference(found.spans[0])) < 0.002 * len(expected)


def widened(model, classes):
    """Its regression, with many more classes that no word has."""
    weights = np.zeros((len(model.own.landmarks), 3 + classes), np.float32)
    weights[:, [0, 1, 2, *(3 + model.classes)]] = model.own.weights
    return Ridge(model.own.landmarks, weights)


def test_a_large_batch_never_holds_the_vectors_of_all_its_words(sentences):
    pool, truth = sentences
    words = pool.corpus.take(np.arange(12_000) % 300)
    model = train(large := Pool(words), marks(truth, range(20)), QUICK)
    picks, megabytes = peak_megabytes(
        lambda: picking.worth_labelling(large, model, np.arange(20), np.arange(20, 12_000), 6000, 0)
    )
    assert len(set(picks)) == 6000 and megabytes < 150
