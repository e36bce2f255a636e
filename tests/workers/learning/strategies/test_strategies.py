"""The contract of every strategy that picks unlabelled rows, then what `auto` and `margin` add to it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support import slow
from tests.workers.learning.pools import AWKWARD, NO_LABELS, clustered, clusters, first, query, tagged
from workers.learning.features import prepare
from workers.learning.labels import Labels
from workers.learning.models import predict
from workers.learning.simulation import simulate
from workers.learning.strategies import STRATEGIES, select

NAMES = [name for name, strategy in STRATEGIES.items() if not strategy.relabels]
every_strategy = pytest.mark.parametrize("name", NAMES)


def checked(name, asked):
    chosen = select(name, asked)
    assert len(set(chosen.rows.tolist())) == len(chosen.rows) == min(asked.size, asked.free.sum())
    assert chosen.rows.dtype.kind == "i" and asked.free[chosen.rows].all()
    assert chosen.scores.shape == chosen.rows.shape and np.isfinite(chosen.scores).all()
    assert chosen.strategy == name or chosen.notes
    return chosen


@every_strategy
@pytest.mark.parametrize("y", [[], [0] * 3, [0] * 9 + [1], [0, 2, 5], list(range(40))], ids=len)
def test_any_labels_give_a_full_batch(name, y):
    checked(name, query(clustered()[0], Labels.single(np.arange(len(y)), y)))


@every_strategy
@pytest.mark.parametrize("codes", [[], [0, 0], [3], [1, 1], [0, 1, 2, 3] * 4], ids=str)
def test_a_multi_label_pool_gives_a_full_batch(name, codes):
    checked(name, query(clustered()[0], tagged(len(codes), np.array(codes, int))))


@every_strategy
@pytest.mark.parametrize("pool", AWKWARD)
@pytest.mark.parametrize("labelled", [0, 2])
def test_awkward_pools_give_a_batch(name, pool, labelled):
    features = prepare({"vector": AWKWARD[pool]})
    checked(name, query(features, first(min(labelled, len(features)), np.arange(2)), size=4))


@every_strategy
def test_leased_and_skipped_rows_are_never_picked(name):
    features, y = clustered()
    asked = query(features, first(20, y), size=30, leased=range(20, 120), skipped=range(120, 260))
    assert checked(name, asked).rows.min() >= 260


@every_strategy
@pytest.mark.parametrize("left", [0, 3])
def test_a_short_batch_says_why(name, left):
    features, y = clustered()
    assert f"{left} left" in checked(name, query(features, first(300 - left, y))).notes[-1]


@every_strategy
def test_copies_go_out_only_when_nothing_else_is_left(name):
    features = prepare({"vector": np.array([[0.0, 0.0], [-0.0, 0.0], [5.0, 5.0], [9.0, 0.0]])})
    assert {2, 3} < set(checked(name, query(features, size=3)).rows)
    assert set(checked(name, query(features, size=2, leased=[0])).rows) == {2, 3}
    assert set(checked(name, query(features, size=3, skipped=[0])).rows) == {1, 2, 3}


@every_strategy
def test_each_position_comes_before_any_second_copy(name):
    x = np.array([[0.0, 0.0], [10.0, 10.0], *[[3.0, 3.0]] * 5, *[[7.0, 7.0]] * 5])
    chosen = checked(name, query(prepare({"vector": x}), first(2, np.arange(2)), size=6))
    assert [set(pair) for pair in x[chosen.rows, 0].reshape(3, 2)] == [{3, 7}] * 3
    assert "copies" in chosen.notes[-1]


@every_strategy
def test_the_same_query_gives_the_same_batch_on_a_cold_and_a_warm_worker(name):
    x, y = clusters(200, 4)
    warm, cold = prepare({"vector": x}), prepare({"vector": x})
    select(name, query(warm, first(30, y), seed=1))
    batches = [select(name, query(features, first(12, y), seed=7)).rows for features in (warm, cold)]
    assert batches[0].tolist() == batches[1].tolist()


@every_strategy
def test_a_large_batch_reports_progress_in_order(name):
    features, y = clustered(2500)
    seen = []
    checked(name, query(features, first(40, y), size=600, progress=seen.append))
    assert seen == sorted(seen) and all(0 <= share <= 1 for share in seen)
    assert seen or name == "random"


@every_strategy
@settings(max_examples=15, derandomize=True, deadline=None)
@given(data=st.data(), n=st.integers(1, 12), size=st.integers(1, 14))
def test_any_small_pool_keeps_the_contract(name, data, n, size):
    x = data.draw(arrays(np.float64, (n, 3), elements=st.sampled_from([0.0, 1.0, -2.0, 1e6])))
    states = data.draw(arrays(np.int64, n, elements=st.integers(-3, 2)))
    labels = Labels.single(np.flatnonzero(states >= 0), states[states >= 0])
    checked(name, query(prepare({"vector": x}), labels, size, leased=np.flatnonzero(states == -1)))


def test_margin_hands_over_until_there_are_two_classes():
    chosen = select("margin", query(clustered()[0], NO_LABELS))
    assert (chosen.strategy, chosen.notes) == ("auto", ("margin needs labels of two classes, so auto ran.",))


def test_margin_picks_between_the_classes():
    features = prepare({"vector": np.arange(101.0)[:, None]})
    assert set(select("margin", query(features, Labels.single([0, 100], [0, 1]), size=3)).rows) == {
        49,
        50,
        51,
    }


def test_auto_starts_with_one_row_of_each_cluster():
    features, y = clustered(300, 10)
    assert len(set(y[select("auto", query(features, size=10)).rows])) == 10


def test_auto_treats_leased_rows_as_covered():
    features, y = clustered(300, 10)
    leased = np.flatnonzero(y < 7)[:7]
    assert set(y[select("auto", query(features, size=3, leased=leased)).rows]) == {7, 8, 9}


@pytest.mark.parametrize("size", [1, 10])
def test_auto_finds_a_class_that_its_working_set_would_miss(size):
    x, y = clusters(12_000, 5, seed=1)
    x[-2:], y[-2:] = x[-2:] * 0.1 + 2, 5
    features, known = prepare({"vector": x}), np.arange(10)
    for seed in range(20 // size):
        picks = select("auto", query(features, Labels.single(known, y[known]), size, seed=seed)).rows
        known = np.append(known, picks)
    assert 5 in y[known]


def test_auto_needs_fewer_labels_than_random_picks():
    features, y = clustered(600, 20, spread=0.6)

    def accuracy(name):
        return np.mean([r.accuracy for r in simulate(features, first(600, y), name, rounds=3, size=15)])

    assert accuracy("auto") > accuracy("random") + 0.1


@slow.MANY
@pytest.mark.parametrize("truth", [first, tagged])
@pytest.mark.parametrize("labelled", [600, 1200])
def test_auto_spends_later_batches_on_rows_that_the_model_gets_wrong(truth, labelled):
    features, y = clustered(2500, spread=1.2)
    labels = truth(labelled, y)
    predicted = predict("auto", features, labels)
    wrong = np.array([predicted.sets[a] != labels.sets[b] for a, b in zip(predicted.codes, y, strict=True)])
    picks = checked("auto", query(features, labels, size=100)).rows
    assert wrong[picks].mean() > 2 * wrong[labelled:].mean()
