"""From raw views to the features that every strategy and model reads."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from workers.learning.linalg import (
    TINY,
    gaussian,
    inverse_root,
    spread_sample,
    squared_lengths,
    top_directions,
    unit,
)
from workers.learning.neighbours import nearest, nearest_others
from workers.learning.rows import Arrays, Progress, Rows, no_progress, spans

VERSION = 1
BLOCK = 16_384

T = TypeVar("T")
Read = Callable[[np.ndarray], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class ViewHint:
    """What an encoder knows about its view: whether columns need rescaling, and its weight among views."""

    standardise: bool = True
    weight: float = 1.0


LEXICAL = ViewHint(standardise=False, weight=0.5)


@dataclass(frozen=True, eq=False)
class Features:
    """A pool's basis and per-row arrays."""

    basis: Arrays
    arrays: Mapping[str, Rows]
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def x(self) -> Rows:
        """(n, ≤ 128): all views together, centred, of mean squared length 1."""
        return self.arrays["x"]

    @property
    def psi(self) -> Rows:
        """(n, rank): kernel features smoothed along the neighbour graph."""
        return self.arrays["psi"]

    @property
    def views(self) -> dict[str, Rows]:
        """Each view's own columns, by name: at most 128, centred, of mean squared length 1."""
        names = self.basis["views"].tolist()
        return {name: self.arrays.get(f"view{v}", self.x) for v, name in enumerate(names)}

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep a result that depends on the features alone, for as long as they are warm."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]


def _scale(a: np.ndarray) -> np.float32:
    return np.float32(1 / np.sqrt(squared_lengths(a).mean() + TINY))


def _standardised(basis: Arrays, raw: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    return [
        ((raw[name] - basis[f"centre{v}"]) * basis[f"scale{v}"]).astype(np.float32)
        for v, name in enumerate(basis["views"].tolist())
    ]


def _phi(basis: Arrays, x: np.ndarray) -> np.ndarray:
    return gaussian(x, basis["landmarks"], 0.5) @ basis["whiten"] - basis["phi_mean"]


def _joined(g: np.ndarray, phi: np.ndarray) -> np.ndarray:
    return np.hstack([unit(g), 0.5**0.5 * unit(phi)]) / 1.5**0.5


def fit(read: Read, n: int, hints: Mapping[str, ViewHint], progress: Progress = no_progress) -> Arrays:
    """The basis of a pool of n rows."""
    fitted = spread_sample(n, 20_000)
    raw = read(fitted)
    names = sorted(raw)
    basis = {"views": np.array(names), "fitted": fitted}
    for v, name in enumerate(names):
        variance = raw[name].var(axis=0, dtype=np.float64)
        scale = np.ones_like(variance)
        if hints.get(name, ViewHint()).standardise and variance.any():
            scale = 1 / np.sqrt(variance + np.median(variance[variance > 0]))
        basis[f"centre{v}"] = raw[name].mean(axis=0, dtype=np.float64)
        basis[f"scale{v}"] = scale / np.sqrt(variance @ scale**2 + TINY)
    views = _standardised(basis, raw)
    for v, view in enumerate(views if len(views) > 1 else []):
        axes = top_directions(view, 128)
        basis[f"axes{v}"] = axes * _scale(view @ axes)
    weights = np.repeat([hints.get(name, ViewHint()).weight for name in names], [a.shape[1] for a in views])
    joint = np.hstack(views)
    axes = top_directions(joint * weights.astype(np.float32), 128) * weights[:, None].astype(np.float32)
    basis["axes"] = axes * _scale(joint @ axes)
    basis["x"] = x = joint @ basis["axes"]
    progress(0.2)
    basis["landmarks"] = landmarks = x[spread_sample(len(x), 512)]
    basis["whiten"] = inverse_root(gaussian(landmarks, landmarks, 0.5))
    basis["phi_mean"] = gaussian(x, landmarks, 0.5).mean(axis=0) @ basis["whiten"]
    g = phi = _phi(basis, x)
    if len(x) > 1:
        near, d2 = nearest_others(x, 10)
        reach = np.sqrt(d2[:, -1]) + 1e-6
        w = np.exp(-4 * d2 / (reach[:, None] * reach[near])) + 1e-9
        graph = sparse.csr_array(
            (w.ravel(), near.ravel(), np.arange(len(x) + 1) * near.shape[1]), (len(x),) * 2
        )
        graph = graph + graph.T
        walk = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
        for _ in range(20):
            g = 0.05 * phi + 0.95 * (walk @ g)
    progress(0.8)
    basis["g"] = g
    basis["psi_axes"] = top_directions(_joined(g, phi), 512 if n <= 50_000 else 256)
    return basis


def embed(basis: Arrays, read: Read, start: int, stop: int) -> Arrays:
    """The per-row arrays of rows start..stop-1, at most BLOCK of them."""
    positions = np.arange(start, stop)
    views = _standardised(basis, read(positions))
    joint = np.hstack(views) + np.float32(0)
    x = joint @ basis["axes"]
    place = np.searchsorted(basis["fitted"], positions).clip(max=len(basis["fitted"]) - 1)
    g, new = basis["g"][place], basis["fitted"][place] != positions
    if new.any():
        near, d2 = nearest(x[new], basis["x"], 10)
        w = np.exp(-4 * d2 / (d2[:, -1:] + TINY))
        g[new] = sum(w[:, [j]] * basis["g"][near[:, j]] for j in range(near.shape[1]))
    salt = np.random.default_rng(0).integers(2**64, size=joint.shape[1], dtype=np.uint64)
    return {
        "x": x,
        "psi": _joined(g, _phi(basis, x)) @ basis["psi_axes"],
        "fingerprint": np.einsum("ij,j->i", joint.view(np.uint32), salt),
        **{f"view{v}": view @ basis[f"axes{v}"] for v, view in enumerate(views) if len(views) > 1},
    }


def prepare(views: Mapping[str, np.ndarray], hints: Mapping[str, ViewHint] | None = None) -> Features:
    """Fit and embed a pool that is in memory."""

    def read(positions: np.ndarray) -> Arrays:
        return {name: view[positions] for name, view in views.items()}

    n = len(next(iter(views.values())))
    basis = fit(read, n, hints or {})
    parts = [embed(basis, read, span.start, span.stop) for span in spans(n, BLOCK)]
    return Features(basis, {key: Rows([part[key] for part in parts]) for key in parts[0]})
