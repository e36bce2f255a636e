"""The `mv-bmal` strategy (Yang, Liu, Zhang and Chen): varied rows on which the views disagree."""

from dataclasses import dataclass

import numpy as np

from workers.learning.models import mv_bmal
from workers.learning.numerics.linalg import spread_sample
from workers.learning.numerics.neighbours import nearest
from workers.learning.papers import aspects
from workers.learning.papers.committee import Examples
from workers.learning.papers.sf_cuts import sf_cuts
from workers.learning.strategies.base import Query, Selection

_WORKING = 20_000
_WIDEST = 4000


@dataclass(frozen=True)
class Options:
    """The paper's settings are `shortlist=0, margin_weight=0, fuzzifier=2`."""

    batch: str = "sf-cuts"
    alpha: float = mv_bmal.ALPHA
    shortlist: int = 20
    margin_weight: float = 0.75
    fuzzifier: float = 1.3
    neighbours: int = 5
    auto_labels: bool = True


def select(query: Query, options: Options) -> Selection:
    features, size = query.features, query.size
    committee = mv_bmal.train(features, Examples.of(query.labels), options.alpha, options.auto_labels)
    free = np.flatnonzero(query.free)
    rows = free[spread_sample(len(free), max(_WORKING, 8 * size), query.seed)]
    verdicts = mv_bmal.judge(committee, features, rows, query.labels.multi_label)
    query.progress(0.3)

    # Similarity and margin have unrelated scales, so it is their ranks that are blended.
    ranks = [np.searchsorted(np.sort(values), values) for values in (verdicts.similarity, verdicts.margin)]
    sureness = (1 - options.margin_weight) * ranks[0] + options.margin_weight * ranks[1]
    scores = 1 - sureness / len(rows)
    u_low = np.count_nonzero(verdicts.similarity < mv_bmal.fractiles(verdicts.similarity, options.alpha)[0])
    count = min(max(int(u_low), options.shortlist * size, size), max(_WIDEST, 4 * size))
    best = _away_from_leases(query, rows, np.argsort(sureness, kind="stable")[: 2 * count], count // size)
    best = best[: count if options.batch == "sf-cuts" else size]
    if len(best) > size:
        points = aspects.JOINT(features[rows[best]])
        cut = sf_cuts(
            points,
            size,
            options.neighbours,
            options.fuzzifier,
            query.seed,
            lambda p: query.progress(0.3 + 0.7 * p),
        )
        best = best[cut]
    best = best[np.argsort(sureness[best], kind="stable")]

    notes: tuple[str, ...] = ()
    if len(features.views) == 1:
        notes = (f"The pool has one view, so mv-bmal split its columns into {len(committee.members)}.",)
    return Selection(rows[best], scores[best], "mv-bmal", notes)


def _away_from_leases(query: Query, rows: np.ndarray, places: np.ndarray, cluster: int) -> np.ndarray:
    """A leased row will answer for a cluster of its neighbours, so those move to the end of `places`."""
    if len(query.leased) == 0:
        return places
    leased = query.leased[spread_sample(len(query.leased), _WIDEST)]
    reach = int(np.clip(len(places) // (2 * len(leased)), 1, cluster))
    answered = np.zeros(len(places), bool)
    out, candidates = (aspects.JOINT(query.features[some]) for some in (leased, rows[places]))
    answered[nearest(out, candidates, reach)[0]] = True
    return places[np.argsort(answered, kind="stable")]
