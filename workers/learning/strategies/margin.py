"""The `margin` strategy: the rows nearest to a decision boundary of the `graph` model."""

import numpy as np

from workers.learning.models import graph
from workers.learning.models.base import margins
from workers.learning.numerics import parallel
from workers.learning.numerics.rows import spans
from workers.learning.strategies.base import NoOptions, Query, Selection


def select(query: Query, options: NoOptions) -> Selection:
    model = graph.fit(query.features, query.labels)
    n = len(query.features)
    margin = np.empty(n, np.float32)
    for span, found in parallel.each(
        lambda span: margins(model.scores(query.features[span]), query.labels.multi_label), spans(n, 8192)
    ):
        margin[span] = found
        query.progress(span.stop / n)
    margin[~query.free] = np.inf
    rows = np.argpartition(margin, query.size - 1)[: query.size]
    rows = rows[np.argsort(margin[rows], kind="stable")]
    return Selection(rows, 1 - margin[rows], "margin")
