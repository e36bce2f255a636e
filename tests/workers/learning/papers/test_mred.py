import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.dense_mred import algorithm_1, deformed_kernel, design_cost
from workers.learning.features import prepare
from workers.learning.labels import Labels
from workers.learning.models import mred
from workers.learning.papers import design
from workers.learning.papers.aspects import sphered
from workers.learning.strategies import Query, select

N = 60
KERNELS = ["gaussian", "linear", "polynomial"]


@pytest.fixture(scope="module")
def features():
    rng = np.random.default_rng(0)
    return prepare({"vector": rng.normal(size=(N, 12)) + 2 * rng.normal(size=(4, 12))[np.arange(N) % 4]})


def dense(features, kind, gamma):
    x = features.x[:].astype(np.float64)
    if kind == "gaussian":
        x = sphered(x)
        return deformed_kernel(np.exp(-cdist(x, x, "sqeuclidean") / mred.DEFAULT.width), x, gamma, 5)
    return deformed_kernel(x @ x.T if kind == "linear" else ((1 + x @ x.T) / 2) ** 2, x, gamma, 5)


def batch(features, size, labelled=(), leased=(), **options):
    free = ~np.isin(np.arange(len(features)), [*labelled, *leased])
    labels = Labels.single(labelled, [0] * len(labelled))
    return select("mred", Query(features, labels, np.array(leased, int), free, size, 0), options)


@pytest.mark.parametrize("gamma", [0, 0.1, 10])
@pytest.mark.parametrize("kind", KERNELS)
def test_the_low_rank_kernel_is_the_dense_one(features, kind, gamma):
    p = mred.deformed(features, mred.Kernel(kind, gamma=gamma))(features[:])
    np.testing.assert_allclose(p @ p.T, dense(features, kind, gamma), atol=5e-3)


@pytest.mark.parametrize("kind", KERNELS)
def test_each_sequential_pick_lowers_the_dense_criterion_most(features, kind):
    k = dense(features, kind, 0.1)
    picks = batch(features, 8, labelled=[3], leased=[10, 11], kernel=kind).rows
    # The criterion sums over the free rows, given the covered ones.
    covered = [3, 10, 11]
    free = np.setdiff1d(np.arange(N), covered)
    k -= k[:, covered] @ np.linalg.solve(k[np.ix_(covered, covered)] + 0.1 * np.eye(3), k[covered])
    k, expected = k[np.ix_(free, free)], []
    for _ in range(8):
        left = [j for j in range(len(free)) if j not in expected]
        expected.append(min(left, key=lambda j: design_cost(k, [*expected, j], 0.1)))
    assert picks.tolist() == free[expected].tolist()


@pytest.mark.parametrize("kind", KERNELS)
def test_the_convex_solver_gives_the_weights_of_algorithm_1(features, kind):
    beta = algorithm_1(dense(features, kind, 0.1), 2.0, design.CONVEX_STEPS)
    chosen = batch(features, 6, kernel=kind, solver="convex", sparsity=2.0)
    assert chosen.rows.tolist() == np.argsort(-beta)[:6].tolist()
    np.testing.assert_allclose(chosen.scores, beta[chosen.rows], rtol=0.01)


@pytest.mark.parametrize("solver", ["sequential", "convex"])
def test_a_batch_stands_for_the_pool_better_than_random_rows_do(features, solver):
    k, rng = dense(features, "gaussian", 0.1), np.random.default_rng(0)
    by_chance = [design_cost(k, list(rng.choice(N, 8, replace=False)), 0.1) for _ in range(50)]
    assert design_cost(k, list(batch(features, 8, solver=solver).rows), 0.1) < np.quantile(by_chance, 0.2)


def test_the_classifier_is_that_of_equations_20_and_21(features):
    k, rows = dense(features, "gaussian", 0.1), np.arange(12)
    v = np.linalg.solve(k[np.ix_(rows, rows)] + mred.PENALTY * np.eye(12), np.eye(4)[rows % 4])
    scores = mred.fit(features, Labels.single(rows, rows % 4)).scores(features[:])
    np.testing.assert_allclose(scores, k[:, rows] @ v, atol=0.01)


def test_six_picks_on_two_circles_split_three_and_three():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    picks = batch(prepare({"vector": np.vstack([circle, 2 * circle])}), 6, gamma=10).rows
    assert np.count_nonzero(picks < 100) == 3


def test_a_batch_of_several_rounds_from_a_large_pool_reaches_every_small_cluster():
    rng = np.random.default_rng(0)
    cluster = np.maximum(np.arange(4000) // 20 - 179, 0)
    points = 3 * rng.normal(size=(21, 16))[cluster] + 0.1 * rng.normal(size=(4000, 16))
    chosen = batch(prepare({"vector": points}), 600)
    assert len(set(chosen.rows)) == 600
    assert len(set(cluster[chosen.rows[:60]])) == 21


def test_a_far_outlier_does_not_overflow_the_polynomial_kernel():
    points = np.random.default_rng(0).normal(size=(200, 6))
    points[7] = 1e30
    assert np.isfinite(batch(prepare({"vector": points}), 20, kernel="polynomial", degree=5).scores).all()
