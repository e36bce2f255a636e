"""The contract of every model, then what `auto` and the shared parts add to it."""

import pickle
from operator import itemgetter

import numpy as np
import pytest

from tests.support import slow
from tests.workers.learning.pools import AWKWARD, clustered, clusters, first, tagged
from workers.learning.features import Features, embed, prepare
from workers.learning.labels import Labels
from workers.learning.models import MODELS, graph, kernel, predict, train
from workers.learning.numerics.rows import Rows

every_model = pytest.mark.parametrize("kind", MODELS)


def checked(kind, features, labels, rows=None):
    predicted = predict(kind, features, labels, rows)
    n = len(features if rows is None else rows)
    assert predicted.codes.shape == predicted.confidence.shape == predicted.margin.shape == (n,)
    assert np.isfinite(predicted.margin).all()
    assert ((predicted.confidence >= 0) & (predicted.confidence <= 1)).all()
    assert {c for code in set(predicted.codes) for c in predicted.sets[code]} <= set(labels.classes)
    return predicted


def accuracy(kind, features, labels, y):
    return np.mean(predict(kind, features, labels).codes == y)


@every_model
def test_clear_classes_are_learned_from_a_few_labels(kind):
    features, y = clustered()
    assert np.mean(checked(kind, features, first(12, y)).codes == y) > 0.95


@every_model
def test_classes_keep_their_numbers_when_some_have_no_label(kind):
    features, y = clustered()
    for known in ([1, 3], [0, 1, 3]):
        rows = np.flatnonzero(np.isin(y, known))
        predicted = checked(kind, features, Labels.single(rows[:12], y[rows[:12]]), rows)
        assert [predicted.sets[code] for code in predicted.codes] == [(c,) for c in y[rows]]


@every_model
def test_nine_labels_of_one_class_and_one_of_another_train(kind):
    features, y = clustered()
    rows = [1, *np.flatnonzero(y == 0)[:9]]
    assert set(checked(kind, features, Labels.single(rows, y[rows])).codes) == {0, 1}


@every_model
def test_a_small_class_is_not_given_half_of_the_pool(kind):
    features, y = clustered(600, 12, spread=1.0)
    wanted = (y == 0).astype(int)
    assert np.mean(checked(kind, features, first(24, wanted)).codes) < 0.17


@slow.MANY
@every_model
def test_a_thousand_classes_with_one_label_each_train(kind):
    features, y = clustered(1200, 1000, spread=0.05)
    assert np.mean(checked(kind, features, first(1000, y)).codes == y) > 0.5


@every_model
@pytest.mark.parametrize("pool", [name for name, x in AWKWARD.items() if len(x) > 1])
def test_awkward_pools_train(kind, pool):
    checked(kind, prepare({"vector": AWKWARD[pool]}), first(2, np.arange(2)))


@every_model
def test_one_class_is_refused(kind):
    with pytest.raises(ValueError, match="two classes"):
        predict(kind, clustered()[0], Labels.single([0, 4], [1, 1]))


@every_model
def test_whole_sets_are_predicted_in_a_multi_label_pool(kind):
    features, y = clustered()
    labels = tagged(24, y)
    predicted = checked(kind, features, labels)
    assert (
        np.mean([predicted.sets[a] == labels.sets[b] for a, b in zip(predicted.codes, y, strict=True)]) > 0.95
    )


@every_model
@pytest.mark.parametrize("codes", [[0], [0, 0], [3], [1, 1]], ids=str)
def test_any_label_trains_a_multi_label_pool(kind, codes):
    labels = tagged(len(codes), np.array(codes))
    predicted = checked(kind, clustered()[0], labels)
    assert predicted.sets[predicted.codes[0]] == labels.sets[codes[0]]


@every_model
@pytest.mark.parametrize("rows", [[], [250, 3, 77]], ids=len)
def test_some_rows_get_what_they_get_among_all(kind, rows):
    features, y = clustered(spread=1.0)
    some, every = (
        checked(kind, features, first(40, y), np.array(rows, int)),
        predict(kind, features, first(40, y)),
    )
    assert some.codes.tolist() == every.codes[rows].tolist()
    np.testing.assert_allclose(some.confidence, every.confidence[rows], atol=1e-3)


@every_model
@pytest.mark.parametrize("truth", [first, tagged])
def test_freshly_embedded_rows_get_what_the_same_rows_get_in_the_pool(kind, truth, monkeypatch):
    monkeypatch.setattr("workers.learning.features.FITTED", 200)  # some rows are in each graph, and some not
    monkeypatch.setattr("workers.learning.models.auto.SAMPLE", 150)
    x, y = clusters(300, 4, spread=1.0)
    views, rows = {"left": x[:, :6], "right": x[:, 6:]}, np.arange(299, 0, -7)
    pool = prepare(views)
    arrays = embed(
        pool.basis, lambda at: {name: view[rows[at]] for name, view in views.items()}, 0, len(rows)
    )
    predictor = train(kind, pool, truth(40, y))
    saved = pickle.dumps(predictor)
    assert b"Rows" not in saved  # it holds no closure, and none of the pool's arrays

    own = predictor.predict(pool, rows)
    fresh = pickle.loads(saved).predict(Features(pool.basis, {key: Rows([a]) for key, a in arrays.items()}))
    assert [fresh.sets[code] for code in fresh.codes] == [own.sets[code] for code in own.codes]
    np.testing.assert_allclose(fresh.confidence, own.confidence, atol=1e-3)


@every_model
def test_confidence_tracks_accuracy_and_the_margin_orders_rows(kind):
    features, y = clustered(900, spread=1.5)
    predicted = checked(kind, features, first(200, y), np.arange(200, 900))
    right, order = predicted.codes == y[200:], np.argsort(predicted.margin)
    assert predicted.confidence.mean() == pytest.approx(right.mean(), abs=0.1)
    assert right[order[-200:]].mean() > right[order[:200]].mean() + 0.2
    assert (np.diff(predicted.confidence[order]) >= 0).all()
    assert len(np.unique(predicted.margin)) > 690


@every_model
def test_labels_that_mean_nothing_get_little_confidence(kind):
    features, _ = clustered(900, spread=1.5)
    labels = first(200, np.random.default_rng(0).integers(4, size=200))
    assert predict(kind, features, labels, np.arange(200, 900)).confidence.mean() < 0.45


def test_auto_learns_to_ignore_columns_of_noise():
    x, y = clusters(800, 4, columns=4, spread=0.4)
    features = prepare({"vector": np.hstack([x, np.random.default_rng(1).normal(size=(800, 60))])})
    assert accuracy("auto", features, first(40, y), y) > accuracy("graph", features, first(40, y), y) + 0.05


def test_closed_form_held_out_scores_equal_refitting_without_each_label():
    features, y = clustered(spread=1.0)
    labels = first(20, y)
    held_out = graph.fit(features, labels).held_out(features, labels)
    for i in range(20):
        without = graph.fit(features, labels.take(np.arange(20) != i))
        np.testing.assert_allclose(held_out.scores[i], without.scores(features[i : i + 1])[0], atol=1e-3)


def test_a_kernel_with_few_centres_still_learns_from_every_label():
    features, y = clustered(900, spread=1.5)
    rest = np.arange(600, 900)

    def right(count):
        scores = kernel.fit(itemgetter("x"), features, first(count, y), centres=20).scores(features[rest])
        return np.mean(scores.argmax(axis=1) == y[rest])

    assert right(600) > right(20) + 0.05
