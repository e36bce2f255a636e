"""The `mred` strategy, manifold regularised experimental design: the rows that best stand for the rest.

It reads which rows are labelled, and never their labels.
"""

from dataclasses import dataclass

import numpy as np

from workers.learning.models.mred import DEFAULT, Kernel, deformed
from workers.learning.numerics.linalg import spread_sample
from workers.learning.numerics.rows import spans
from workers.learning.papers import design
from workers.learning.strategies.base import Query, Selection

_WORKING = 3000
_PICKS_A_ROUND = 500
_MOST_COVERED = 20_000


@dataclass(frozen=True)
class Options:
    """`ridge` is the paper's γ₁, and `sparsity` its λ, which only the convex solver reads."""

    kernel: str = DEFAULT.kind
    solver: str = "sequential"
    width: float = DEFAULT.width
    degree: int = DEFAULT.degree
    gamma: float = DEFAULT.gamma
    neighbours: int = DEFAULT.neighbours
    ridge: float = 0.1
    sparsity: float | None = None


def select(query: Query, options: Options) -> Selection:
    kernel = Kernel(options.kernel, options.width, options.degree, options.gamma, options.neighbours)
    p_of = deformed(query.features, kernel)
    covered = query.covered
    sample = p_of(query.features[covered[spread_sample(len(covered), _MOST_COVERED)]])
    gram = (sample.T @ sample).astype(np.float64) * (len(covered) / max(len(sample), 1))

    free = query.free.copy()
    rows, scores = np.empty(query.size, np.int64), np.empty(query.size)
    # Each round draws its own working set, so that a large batch takes time in proportion to its size.
    for span in spans(query.size, _PICKS_A_ROUND):
        left = np.flatnonzero(free)
        working = left[spread_sample(len(left), _WORKING, query.seed + span.start)]
        p, size = p_of(query.features[working]), span.stop - span.start
        if options.solver == "convex":
            places, scores[span] = design.convex(p, gram, size, options.ridge, options.sparsity)
        else:
            places, scores[span] = design.sequential(p, gram, size, options.ridge)
        rows[span] = working[places]
        free[rows[span]] = False
        gram += p[places].T @ p[places]
        query.progress(span.stop / query.size)
    return Selection(rows, np.minimum.accumulate(scores), "mred")
