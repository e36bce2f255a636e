"""The `auto` strategy: cover the uncertain rows, then reduce the model's variance on them."""

import numpy as np

from workers.learning.linalg import gaussian, spread_sample, squared_lengths, unit
from workers.learning.models import graph
from workers.learning.models.base import margins
from workers.learning.neighbours import nearest, nearest_others
from workers.learning.strategies.base import NoOptions, Query, Selection


def select(query: Query, options: NoOptions) -> Selection:
    features, labels, size = query.features, query.labels, query.size
    free = np.flatnonzero(query.free)
    rows = free[spread_sample(len(free), max(2000, size), query.seed)]
    u = np.ones(len(rows), np.float32)
    if labels.trainable:
        u = np.clip(1 - margins(graph.fit(features, labels).scores(rows), labels.multi_label), 0.001, 1) ** 2
    x, known = unit(features.x[rows]), unit(features.x[query.covered])
    width = max(float(np.median(nearest_others(known[:2000], 1)[1])), 1e-3) if len(known) > 1 else 1.0
    cover = np.exp(-nearest(x, known, 1)[1][:, 0] / width) if len(known) else np.zeros(len(x), np.float32)
    k = gaussian(x, x, 1 / width)
    picks: list[int] = []
    for _ in range((size + 1) // 2 if len(labels) else size):
        gain = np.maximum(k - cover, 0) @ u
        gain[picks] = -1
        picks.append(int(gain.argmax()))
        cover = np.maximum(cover, k[picks[-1]])
    p = features.psi[rows]
    seen = features.psi[np.concatenate([query.covered, rows[picks]])]
    q = p @ np.linalg.cholesky(np.linalg.inv(np.eye(p.shape[1]) + seen.T @ seen / 0.3)).astype(np.float32)
    r = q @ q.T
    while len(picks) < size:
        gain = squared_lengths(r * np.sqrt(u)) / (r.diagonal() + 0.3)
        gain[picks] = -1
        picks.append(j := int(gain.argmax()))
        r -= np.outer(r[j], r[j] / (r[j, j] + 0.3))
        query.progress(len(picks) / size)
    return Selection(rows[picks], 1 - np.arange(size) / size, "auto")
