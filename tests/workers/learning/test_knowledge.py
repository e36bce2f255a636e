"""Names and outside predictions: in suggestions, picks, audits and what is worth asking."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
from scipy import sparse

from tests.workers.learning.pools import AWKWARD, NO_LABELS, clusters, first, query, tagged
from workers.learning.audit.freezing import freeze
from workers.learning.features import embed, outsiders, prepare
from workers.learning.knowledge import Knowledge, Names, Source, readable
from workers.learning.labels import Labels
from workers.learning.models import MODELS, predict, train
from workers.learning.simulation import picks
from workers.learning.strategies import select
from workers.learning.strategies.asking import worth_asking

N, CLASSES = 600, 12


@cache
def pool(spread=0.8, classes=CLASSES):
    x, y = clusters(N, classes, spread=spread)
    return prepare({"vector": x}), x, y


def embedded(features, vectors):
    return embed(features.basis, lambda rows: {"vector": vectors[rows]}, 0, len(vectors))


def names(shift=0):
    """Each class is named by its centre, or by another's."""
    features, x, y = pool()
    centres = np.array([x[y == c].mean(axis=0) for c in range(CLASSES)])
    return Names((np.arange(CLASSES) + shift) % CLASSES, embedded(features, centres))


def source(y, accuracy, name="llm", rows=None, seed=0):
    rng, classes = np.random.default_rng(seed), y.max() + 1
    said = np.where(rng.random(len(y)) < accuracy, y, (y + rng.integers(1, classes, len(y))) % classes)
    rows = np.arange(len(y)) if rows is None else rows
    return Source.of(name, Labels.single(rows, said[rows]))


def accuracy(features, y, labels, knowledge):
    return np.mean(predict("auto", features, labels, knowledge=knowledge).codes == y)


def test_names_are_read_as_words():
    assert [readable(name) for name in ("card_arrival", "top-up", "LostCard", "_")] == [
        "card arrival",
        "top up",
        "Lost Card",
        "_",
    ]


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("count", [0, 1, 3])
def test_names_teach_the_classes_that_have_no_label(kind, count):
    features, _, y = pool()
    predicted = predict(kind, features, first(count, y), knowledge=Knowledge(names()))
    assert np.mean(predicted.codes == y) > 0.8


def test_a_source_on_part_of_the_pool_teaches_the_rest():
    features, _, y = pool()
    assert accuracy(features, y, NO_LABELS, Knowledge(sources=[source(y, 0.8, rows=np.arange(150))])) > 0.8


def test_a_copy_of_an_item_gets_its_suggestion_despite_rounding():
    features, x, y = pool(2.0)
    predictor = train("auto", features, first(60, y), Knowledge(names(), [source(y, 0.9)]))
    own = predictor.predict(features)
    copies = outsiders(features, embedded(features, x + 1e-6))
    again = pickle.loads(pickle.dumps(predictor)).predict(copies)
    assert (again.ranked == own.ranked).all()
    assert again.chances == pytest.approx(own.chances, abs=1e-4)
    others = predictor.predict(outsiders(features, embedded(features, x + 0.05)))
    assert np.mean(others.codes == y) < np.mean(own.codes == y) - 0.05


def test_a_source_may_give_chances():
    features, _, y = pool(3.0, 3)
    scores = sparse.csr_array(0.05 + 0.85 * np.eye(3)[y])
    assert accuracy(features, y, NO_LABELS, Knowledge(sources=[Source("old", np.arange(N), scores)])) > 0.97


@pytest.mark.parametrize("count", [0, 40])
def test_a_source_may_give_several_labels_an_item(count):
    features, _, y = pool(2.0, 4)
    knowledge = Knowledge(sources=[Source.of("llm", tagged(N, y))])
    predicted = predict("auto", features, tagged(count, y), knowledge=knowledge)
    right = [predicted.sets[code] == tagged(0, y).sets[c] for code, c in zip(predicted.codes, y, strict=True)]
    assert np.mean(right) > 0.9


def test_an_audit_can_test_a_source_before_any_label():
    features, _, y = pool(3.0, 3)
    frozen = freeze("auto", features, NO_LABELS, np.arange(N), knowledge=Knowledge(sources=[source(y, 1)]))
    assert np.mean(frozen.codes == y) > 0.95


def test_asking_leaves_out_what_was_answered_and_checks_the_source_on_some_labels():
    features, _, y = pool()
    knowledge = Knowledge(names(), [source(y, 0.8, rows=np.arange(100, 300))])
    rows = worth_asking(query(features, first(50, y), 100, knowledge=knowledge), "llm").rows
    assert len(set(rows)) == 100
    assert (np.sum(rows < 50), np.sum((rows >= 100) & (rows < 300))) == (20, 0)
    assert len(worth_asking(query(features, size=1000, knowledge=knowledge), "llm").rows) == 400
    assert len(worth_asking(query(features, size=1000), "new").rows) == N


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_pools_take_knowledge(name, multi_label):
    features = prepare({"vector": AWKWARD[name]})
    n, sets = len(features), [(c,) for c in range(6)]
    knowledge = Knowledge(
        Names(np.array([1, 3, 3]), embedded(features, AWKWARD[name][[0, 0, -1]])),
        [
            Source.of("one", Labels.single([0], [4]), np.array([0.5])),
            Source.of("silent", NO_LABELS),
            Source("zeros", np.arange(n), sparse.csr_array((n, 2))),
        ],
    )
    for count in range(min(n, 3)):
        labels = Labels(np.arange(count), np.array([5, 0])[:count], sets, multi_label)
        predicted = predict("auto", features, labels, knowledge=knowledge)
        assert ((predicted.chances >= 0) & (predicted.chances <= 1)).all()
        assert np.isfinite(predicted.confidence).all()
        assert json.loads(json.dumps(predicted.details))["sources"]["silent"]["accuracy"] is None
        asked = query(features, labels, 2, knowledge=knowledge)
        assert len(select("auto", asked).rows) == min(2, n - count)
        assert 0 not in worth_asking(asked, "one").rows


@pytest.mark.parametrize("classes", [2, CLASSES])
def test_alternatives_follow_the_suggestion(classes):
    features, _, y = pool(2.0, classes)
    predicted = predict("auto", features, first(100, y))
    assert (predicted.ranked[:, 0] == predicted.codes).all()
    assert (predicted.chances[:, 0] == predicted.confidence).all()
    assert (np.diff(predicted.chances) <= 0).all()
    assert predicted.chances.sum(axis=1).max() <= 1.0001
    assert ((predicted.ranked[:, 2] == -1) == (classes == 2)).all()
    wrong = predicted.codes != y
    assert np.mean(predicted.ranked[wrong, 1] == y[wrong]) > min(2 / (classes - 1), 0.99)


@pytest.mark.parametrize(
    "useless",
    [
        lambda y: Knowledge(names(shift=1)),
        lambda y: Knowledge(sources=[source(y, 1 / CLASSES)]),
        lambda y: Knowledge(sources=[Source.of("shifted", first(N, (y + 1) % CLASSES))]),
    ],
)
def test_labels_silence_what_is_useless_or_misleading(useless):
    features, _, y = pool()
    labels = first(100, y)
    assert accuracy(features, y, labels, useless(y)) > accuracy(features, y, labels, Knowledge()) - 0.01


def test_labels_find_the_better_of_two_sources_and_estimate_both_from_doubtful_items():
    features, _, y = pool(2.5, 4)
    knowledge = Knowledge(sources=[source(y, 0.9, "good"), source(y, 0.4, "poor", seed=1)])
    *_, labels = picks(features, first(N, y), "auto", rounds=5, size=30, knowledge=knowledge)
    predicted = predict("auto", features, labels, knowledge=knowledge)
    good, poor = (predicted.details["sources"][name] for name in ("good", "poor"))
    assert np.mean(predicted.codes == y) > 0.88
    assert good["agreed"] / good["compared"] < good["accuracy"]
    assert (good["accuracy"], poor["accuracy"]) == pytest.approx((0.9, 0.4), abs=0.07)
