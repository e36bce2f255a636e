"""From raw views to the features that every strategy and model reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from workers.learning.features import columns, smoothing
from workers.learning.features.columns import ViewHint
from workers.learning.numerics.linalg import spread_sample, squared_lengths, top_directions
from workers.learning.numerics.memo import Memo
from workers.learning.numerics.rows import Arrays, Index, Progress, Rows, no_progress, spans

__all__ = [
    "BLOCK",
    "VERSION",
    "Features",
    "Points",
    "Read",
    "ViewHint",
    "embed",
    "fit",
    "outsiders",
    "prepare",
    "sample",
]

VERSION = 8
BLOCK = 8192
FITTED = 20_000
RANK = 256
ROUNDING = 1e-3  # between two encodings of one item, in x
MOST_ALIKE = 2000


Read = Callable[[np.ndarray], Mapping[str, np.ndarray]]


class Points:
    """What a model scores: the arrays of some embedded rows, in a pool or not. Each is gathered when first read."""

    def __init__(self, arrays: Mapping[str, Rows | np.ndarray], rows: Index = slice(None)) -> None:
        self._arrays, self._rows = arrays, rows
        self._gathered: Arrays = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._gathered:
            self._gathered[name] = self._arrays[name][self._rows]
        return self._gathered[name]


@dataclass(frozen=True, eq=False)
class Features:
    """A pool's basis and per-row arrays.

    Beside those that have a property, `arrays` holds a `fingerprint`, which copies share; `isolation`; `cells`, the
    columns of the tabular views before they are mixed; and `blank`, which marks texts without a known term.
    """

    basis: Arrays
    arrays: Mapping[str, Rows]
    memo: Memo = field(default_factory=Memo, init=False, repr=False)
    """Keeps results for as long as the features are warm."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Index) -> Points:
        return Points(self.arrays, rows)

    @property
    def x(self) -> Rows:
        """(n, ≤ 128): all views together, centred, of mean squared length 1."""
        return self.arrays["x"]

    @property
    def psi(self) -> Rows:
        """(n, rank): kernel features smoothed along the neighbour graph."""
        return self.arrays["psi"]

    @property
    def views(self) -> dict[str, str]:
        """By view, the name of the array with its own columns: at most 128, centred, of mean squared length 1."""
        names = self.basis["views"].tolist()
        return {name: f"view{v}" if len(names) > 1 else "x" for v, name in enumerate(names)}

    @property
    def graded(self) -> bool:
        """Whether the pool is one table, some of whose columns have more than two values."""
        return bool(self.basis["graded"].item())


def _project(basis: Arrays, read: Read, positions: np.ndarray) -> Arrays:
    """Reads a few megabytes at a time, however wide the rows are."""
    step = max(64, 2**19 // len(basis["axes"]))
    parts = [columns.project(basis, read(positions[span])) for span in spans(len(positions), step)]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def sample(n: int, size: int, newest: int = 0) -> np.ndarray:
    """About `size` of n rows, ascending. The `newest` rows are all there, up to a fifth of that."""
    return np.union1d(spread_sample(n, size), n - newest + spread_sample(newest, size // 5))


def fit(
    read: Read, n: int, hints: Mapping[str, ViewHint], progress: Progress = no_progress, newest: int = 0
) -> Arrays:
    """The basis of a pool of n rows: how to reduce its columns, and a graph over about FITTED of them.

    The `newest` rows are of kinds that the others lack, and must not go missing from a sample.
    """
    width = sum(view.shape[1] for view in read(np.arange(1)).values())
    basis = columns.fit(read(sample(n, int(np.clip(2**22 // width, 2000, FITTED)), newest)), hints)
    progress(0.3)
    basis |= smoothing.fit(_project(basis, read, sample(n, FITTED, newest))["x"])
    progress(0.9)
    basis["psi_axes"] = top_directions(smoothing.own(basis, spread_sample(len(basis["points"]), 8192)), RANK)
    progress(1.0)
    return basis


def embed(basis: Arrays, read: Read, start: int, stop: int) -> Arrays:
    """The per-row arrays of rows start..stop-1, at most BLOCK of them, which depend on their content alone."""
    arrays = _project(basis, read, np.arange(start, stop))
    smoothed, spacing = smoothing.transform(basis, arrays["x"])
    arrays["psi"] = smoothed @ basis["psi_axes"]
    arrays["isolation"] = spacing + arrays.pop("residual")
    return arrays


def outsiders(pool: Features, embedded: Arrays) -> Features:
    """Rows that are not in the pool. One that equals a row of it, up to an encoder's rounding, becomes that row."""

    def by_first_column() -> tuple[np.ndarray, np.ndarray]:
        column = np.concatenate([block[:, 0] for _, block in pool.x.blocks()])
        order = np.argsort(column, kind="stable")
        return order, column[order]

    order, column = pool.memo("by first column", by_first_column)
    x, arrays = embedded["x"], {key: array.copy() for key, array in embedded.items()}
    starts, stops = (np.searchsorted(column, x[:, 0] + side * ROUNDING / 4) for side in (-1, 1))
    for place in np.flatnonzero(stops > starts):
        near = order[starts[place] : stops[place]][:MOST_ALIKE]
        gaps = squared_lengths(pool.x[near] - x[place])
        if gaps.min() <= ROUNDING**2:
            same = near[gaps == gaps.min()]
            if embedded["fingerprint"][place] not in pool.arrays["fingerprint"][same]:
                for key, array in arrays.items():
                    array[place] = pool.arrays[key][same[:1]][0]
    return Features(pool.basis, {key: Rows([array]) for key, array in arrays.items()})


def prepare(views: Mapping[str, np.ndarray], hints: Mapping[str, ViewHint] | None = None) -> Features:
    """Fit and embed a pool that is in memory."""

    def read(positions: np.ndarray) -> Arrays:
        return {name: view[positions] for name, view in views.items()}

    n = len(next(iter(views.values())))
    basis = fit(read, n, hints or {})
    parts = [embed(basis, read, span.start, span.stop) for span in spans(n, BLOCK)]
    return Features(basis, {key: Rows([part[key] for part in parts]) for key in parts[0]})
