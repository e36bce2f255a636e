"""The `review` strategy: the labelled rows whose label is most likely to be wrong."""

import numpy as np

from workers.learning.models import graph
from workers.learning.strategies.base import NoOptions, Query, Selection


def select(query: Query, options: NoOptions) -> Selection:
    labels = query.labels
    doubt = np.zeros(len(labels))
    if labels.trainable and len(labels.classes):
        scores = graph.fit(query.features, labels).held_out(len(labels)).scores
        given = labels.targets.toarray() > 0
        if labels.multi_label:
            doubt = np.abs(given - scores.clip(0, 1)).max(axis=1)
        else:
            doubt = (1 + np.where(given, -np.inf, scores).max(axis=1) - scores[given]).clip(0, 2) / 2
    if query.disagreement is not None:
        doubt = 1 - (1 - doubt) * (1 - query.disagreement)
    places = np.flatnonzero(query.free[labels.rows])
    places = places[np.argsort(-doubt[places], kind="stable")[: query.size]]
    return Selection(labels.rows[places], doubt[places], "review")
