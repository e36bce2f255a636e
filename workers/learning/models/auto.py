"""The `auto` model."""

from workers.learning.features import Features
from workers.learning.labels import Labels
from workers.learning.models import graph
from workers.learning.models.base import Model


def fit(features: Features, labels: Labels) -> Model:
    return graph.fit(features, labels)
