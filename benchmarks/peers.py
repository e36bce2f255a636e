"""scikit-activeml's strategies under the same protocol, each scored with several classifiers."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from benchmarks.datasets import ROUNDS, Split, logistic

RELEASED = ("margin", "badge", "falcun", "typiclust", "maxherding")
PEERS = ("random", *RELEASED)
_LABEL_FREE = ("typiclust", "maxherding")
_MISSING = -1


def _strategy(name: str, seed: int) -> Any:
    from skactiveml import pool

    shared = {"missing_label": _MISSING, "random_state": seed}
    if name == "margin":
        return pool.UncertaintySampling(method="margin_sampling", **shared)
    return {
        "random": pool.RandomSampling,
        "badge": pool.Badge,
        "falcun": pool.Falcun,
        "typiclust": pool.TypiClust,
        "maxherding": pool.MaxHerding,
    }[name](**shared)


def querier(name: str, classes: np.ndarray, seed: int) -> Callable[[np.ndarray, np.ndarray, int], np.ndarray]:
    """A peer as a function from the features, the labels so far (-1 where missing) and a size to its picks."""
    from skactiveml.classifier import SklearnClassifier

    strategy = _strategy(name, seed)
    classifier = SklearnClassifier(logistic(), classes=classes, missing_label=_MISSING, random_state=seed)
    extra = {} if name in ("random", *_LABEL_FREE) else {"clf": classifier}
    return lambda x, known, size: strategy.query(x, known, batch_size=size, **extra)


def _predictions(name: str, x: np.ndarray, known: np.ndarray) -> dict[str, np.ndarray]:
    labelled = known != _MISSING
    models = {"logistic": logistic(), "svc": SVC(C=10)}
    if name in _LABEL_FREE:
        models["label-spreading"] = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9, max_iter=60)
    if len(np.unique(known[labelled])) < 2:
        return dict.fromkeys(models, np.full(len(x), known.max()))
    rows = {key: slice(None) if key == "label-spreading" else labelled for key in models}
    fitted = {key: model.fit(x[rows[key]], known[rows[key]]) for key, model in models.items()}
    return {key: m.transduction_ if key == "label-spreading" else m.predict(x) for key, m in fitted.items()}


def run(name: str, task: Split, seed: int) -> tuple[list[float], dict[str, list[float]]]:
    """Test accuracy after each round, and pool accuracy after each round by classifier."""
    y = task.pool.y
    ask, known = querier(name, np.unique(y), seed), np.full(len(y), _MISSING)
    test, pool = [], defaultdict(list)
    with warnings.catch_warnings(action="ignore"):  # about fitting on no labels, which every run starts with
        for _ in range(ROUNDS):
            picks = ask(task.x, known, task.batch)
            known[picks] = y[picks]
            test.append(task.test_accuracy(np.flatnonzero(known != _MISSING)))
            for key, predicted in _predictions(name, task.x, known).items():
                pool[key].append(float(np.mean((predicted == y) | (known != _MISSING))))
    return test, dict(pool)
