"""The `auto` strategy: cover the uncertain rows, reduce the model's variance on them, and look far afield.

Every step runs on a working set of bounded size, so a batch costs little more on a million rows than on ten
thousand.
"""

from operator import itemgetter

import numpy as np

from workers.learning.features import Features
from workers.learning.labels import Labels
from workers.learning.models import informed, spaces
from workers.learning.models.auto import sketch
from workers.learning.models.base import Scorer, decisions, margins
from workers.learning.models.panel import Blend
from workers.learning.models.ridge import fit_ridge
from workers.learning.numerics import coverage, parallel
from workers.learning.numerics.linalg import spread_sample, unit
from workers.learning.numerics.rows import spans
from workers.learning.papers import design
from workers.learning.strategies.base import NoOptions, Query, Selection

SCREENED = 5000  # free rows whose uncertainty is computed, at the least
SCREENING_WORK = 1.5e7  # those rows times the columns of a sketch's largest arrays, at the most
WORKING = 1600  # of those, the rows over which gains are summed
PART = 250  # picks from one working set
KNOWN = 10_000  # labelled rows that count as cover, at the most
REMOTE = 1000  # isolated rows among which to explore
NOISE = 0.5
LINEAR_SHARE = 0.5
EXPLORING_SHARE = 0.12
EXTREME_SHARE = 0.25
PER_CLASS = 10
HEARD = 2  # a source with half the say in scores has all of it in picks
DOUBT = 2.5


def select(query: Query, options: NoOptions) -> Selection:
    features, labels = query.features, query.labels
    rng = np.random.default_rng(query.seed)
    free = np.flatnonzero(query.free)
    affordable = min(len(free) // 16, int(SCREENING_WORK / (600 + len(labels.classes))))
    rows = free[spread_sample(len(free), max(SCREENED, affordable, 4 * query.size), query.seed)]
    known = np.union1d(labels.rows[spread_sample(len(labels), KNOWN)], query.leased).astype(np.int64)
    before, remote = len(known), _remote_count(query, len(free))

    views, u, first = None, np.ones(len(rows), np.float32), np.empty(0, np.int64)
    if labels.trainable:
        views = spaces.weigh_views(features, labels)
        model = sketch(features, labels, views)
        u = _uncertainty(model, features, labels, rows)
        if query.knowledge:
            u = _informed(u, informed.fit(lambda *_: model, features, labels, query.knowledge), query, rows)
        # Distances say little of a threshold on one column, so the trees spend their share by themselves,
        # once the classes have enough labels that covering them can wait.
        readiness = min(len(labels) / (PER_CLASS * max(len(labels.classes), 1)), 1) ** 2
        if count := int(model.shares.get("trees", 0) * readiness * (query.size - remote)):
            first = _least_sure(model.members["trees"], query, rows, count)
    known, rows, u = np.append(known, rows[first]), np.delete(rows, first), np.delete(u, first)

    for part in spans(query.size - remote - len(first), PART):
        working, weights = _draw(u, rng)
        places = working[_pick(features, views, rows[working], weights, known, part.stop - part.start)]
        known, rows, u = np.append(known, rows[places]), np.delete(rows, places), np.delete(u, places)
        query.progress((len(known) - before) / query.size)
    if remote:
        rest = query.free.copy()
        rest[known] = False
        known = np.append(known, _explore(features, np.flatnonzero(rest), known, remote))
    return Selection.ranked(known[before:], "auto")


def _least_sure(model: Scorer, query: Query, rows: np.ndarray, size: int) -> np.ndarray:
    """Places in `rows`. Trees give many rows one score, and chance breaks those ties."""
    margin = margins(model.scores(query.features[rows]), query.labels.multi_label)
    return np.lexsort((np.random.default_rng(query.seed).random(len(rows)), margin))[:size]


def _sharpness(labels: Labels) -> float:
    """While labels are few, the model is wrong in places where it feels sure. Later its doubts can be trusted."""
    return float(np.clip(min(len(labels) / 150, len(labels) / max(1, 2 * len(labels.classes))), 1, 8))


def _informed(u: np.ndarray, model: informed.Informed, query: Query, rows: np.ndarray) -> np.ndarray:
    """The uncertainty u of people's labels alone, less where names and sources settle a row, as far as they count."""
    if not model.advisers and not model.words:
        return u
    doubt, heard = np.ones((2, len(rows)), np.float32)

    def fill(span: slice) -> None:
        points = query.features[rows[span]]
        doubt[span] = 1 - 0.9 * margins(model.scores(points), query.labels.multi_label).clip(max=1)
        heard[span] = (HEARD * model.heard(points)).clip(max=1)

    parallel.run(fill, spans(len(rows), 2048))
    power = DOUBT * _sharpness(query.labels) * np.maximum(model.held.advised**2, heard)
    u = u ** (1 - heard) * ((doubt / doubt.mean()) ** power).clip(1e-6)
    return u / u.mean()


def _uncertainty(model: Blend, features: Features, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """Large where the model is unsure, and where a plain linear model fails to follow it.

    The second term makes the labels worth more to a model that the user trains on them alone.
    """
    sharpness = _sharpness(labels) + 3 * model.shares.get("trees", 0)
    share = LINEAR_SHARE / sharpness**2 if sharpness < 5 else 0
    linear = fit_ridge(itemgetter("x"), features, labels, 0.1, intercept=True) if share else None
    unsure, lagging = np.ones((2, len(rows)), np.float32)

    def fill(span: slice) -> None:
        points = features[rows[span]]
        scores = model.scores(points)
        unsure[span] = 1 - margins(scores, labels.multi_label)
        if linear:
            plain = linear.scores(points)
            agree = (decisions(scores, labels.multi_label) == decisions(plain, labels.multi_label)).all(
                axis=1
            )
            lagging[span] = 1 - 2 * np.where(agree, 1, -1) * margins(plain, labels.multi_label)

    parallel.run(fill, spans(len(rows), 2048))
    unsure, lagging = unsure.clip(1e-3, 1), lagging.clip(1e-3, 1.5) ** 2
    unsure = (unsure / unsure.max()).clip(1e-6 ** (0.5 / sharpness)) ** (2 * sharpness)
    return (1 - share) * unsure / unsure.mean() + share * lagging / lagging.mean()


def _draw(u: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Priority sampling: places drawn in proportion to u, and weights that keep sums over them unbiased."""
    if len(u) <= WORKING:
        return np.arange(len(u)), u
    priority = u / (1 - rng.random(len(u)))
    order = np.argpartition(-priority, WORKING)
    places = np.sort(order[:WORKING])
    return places, np.maximum(u[places], float(priority[order[WORKING]]))


def _pick(
    features: Features,
    views: spaces.Weighted | None,
    rows: np.ndarray,
    weights: np.ndarray,
    known: np.ndarray,
    size: int,
) -> np.ndarray:
    """Places in `rows`: half by coverage and half by variance. Before there is a model there are no weighted
    `views`, and picks go by coverage, save that a table's rare classes are sought among its extreme rows.
    """

    def directions(index: np.ndarray) -> np.ndarray:
        # Without a constant column, a pool of one column would have just two directions.
        x = np.pad((views or spaces.PLAIN)(features[index]), ((0, 0), (0, 1)), constant_values=0.5)
        # With nothing to learn from yet, the graph's clusters are the best guess at the classes.
        return unit(x if views else np.hstack([x, features.psi[index]]))

    by_variance = size // 2 if views else int(EXTREME_SHARE * size * features.graded)
    covering = coverage.herd(directions(rows), weights, directions(known), size - by_variance)
    if by_variance == 0:
        return covering
    rest, columns = np.delete(np.arange(len(rows)), covering), features.psi if views else features.x
    seen = columns[np.append(known, rows[covering])]
    places, _ = design.sequential(columns[rows[rest]], seen.T @ seen, by_variance, NOISE, weights[rest])
    return np.append(covering, rest[places])


def _remote_count(query: Query, free: int) -> int:
    """How many picks go in search of classes too rare to show in a working set: fewer as the labels grow."""

    def due(picks: int) -> int:
        return int(EXPLORING_SHARE * max(0, 1 - WORKING / free) * 300 * np.log1p(picks / 300))

    before = len(query.labels) + len(query.leased)
    return due(before + query.size) - due(before)


def _explore(features: Features, rows: np.ndarray, known: np.ndarray, size: int) -> np.ndarray:
    isolation = features.memo("isolation", lambda: features.arrays["isolation"][:])
    count = min(len(rows), REMOTE + size)
    rows = np.sort(rows[np.argpartition(-isolation[rows], count - 1)[:count]])
    return rows[coverage.farthest_first(features.x[rows], isolation[rows], features.x[known], size)]
