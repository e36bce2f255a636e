"""The `random` strategy: the baseline that the others must beat."""

import numpy as np

from workers.learning.strategies.base import NoOptions, Query, Selection


def select(query: Query, options: NoOptions) -> Selection:
    rows = np.random.default_rng(query.seed).choice(np.flatnonzero(query.free), query.size, replace=False)
    return Selection(rows, np.zeros(query.size), "random")
