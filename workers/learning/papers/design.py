"""Transductive experimental design: the rows whose labels would most reduce ridge regression's variance.

Rows are given as p (n, m), whose kernel is ppᵀ. `covered` is the (m, m) Gram matrix of the rows that are
already labelled or leased. Equation numbers are those of the MRED paper.
"""

import numpy as np
from scipy.linalg import solve_triangular

from workers.learning.numerics.linalg import TINY, squared_lengths

CONVEX_STEPS = 30
_SUPPORT = 5


def _conditioned(p: np.ndarray, covered: np.ndarray, ridge: float) -> np.ndarray:
    """q, where qqᵀ = K − K[:, S] (K[S, S] + ridge · I)⁻¹ K[S, :] for the covered rows S."""
    if not covered.any():
        return p
    root = np.linalg.cholesky(np.eye(len(covered)) + covered / ridge).astype(p.dtype)
    return solve_triangular(root, p.T, lower=True, check_finite=False).T


def sequential(
    p: np.ndarray,
    covered: np.ndarray,
    size: int,
    ridge: float,
    weights: np.ndarray | None = None,
    among: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise equation 22 one pick at a time. Gives their places and the mean variance that each removes.

    With R the kernel conditioned on the picks so far, the next is the j of the largest
    Σᵢ weightsᵢ Rᵢⱼ² / (Rⱼⱼ + ridge). Rounding errors add up, so ask for a few hundred picks a call.
    `among` limits the picks to some places; the sum still runs over all.
    """
    q = _conditioned(p, covered, ridge)
    weighted = q if weights is None else q * np.sqrt(weights, dtype=q.dtype)[:, None]
    scatter = weighted.T @ weighted
    q = q if among is None else q[among]
    reach = np.einsum("ij,ij->i", q @ scatter, q).astype(np.float64)
    variance = squared_lengths(q).astype(np.float64)
    removed = np.zeros((size, q.shape[1]), q.dtype)  # R = q (I − removedᵀ removed) qᵀ
    places, gains = np.empty(size, np.int64), np.empty(size)
    for t in range(size):
        gain = np.maximum(reach, 0) / (np.maximum(variance, 0) + ridge)
        gain[places[:t]] = -1
        places[t] = j = gain.argmax()
        gains[t] = gain[j] / len(p)

        before = removed[:t]
        a = q[j] - before @ q[j] @ before
        a /= np.sqrt(max(a @ q[j], 0) + ridge)
        b = scatter @ a
        column, overlap = q @ a, q @ (b - before @ b @ before)
        reach += column * (column * (a @ b) - 2 * overlap)
        variance -= column**2
        removed[t] = a
    return (places if among is None else among[places]), gains


def convex(
    p: np.ndarray, covered: np.ndarray, size: int, ridge: float, sparsity: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 1: the places of the `size` largest β, and those β. `sparsity` is λ.

    Near copies get the same β, so that ranking is no better than chance. Without `sparsity`, λ moves at each
    step so that β adds up to `size`, and `sequential` rounds the result: it picks among the largest β.
    """
    q = _conditioned(p, covered, ridge)
    scatter = (q.T @ q).astype(np.float64)
    # The paper starts from every α equal to 1, which equation 29 turns into these weights.
    beta = np.full(len(q), np.sqrt(len(q) / sparsity) if sparsity else size / len(q))
    for _ in range(CONVEX_STEPS):
        scaled = q * np.sqrt(beta, dtype=q.dtype)[:, None]
        inverse = np.linalg.inv(np.eye(len(scatter)) + scaled.T @ scaled)
        use = np.einsum("ij,ij->i", q @ (inverse @ scatter @ inverse).astype(q.dtype), q)
        beta *= np.sqrt(np.maximum(use, TINY))  # equations 27 and 29
        beta *= 1 / np.sqrt(sparsity) if sparsity else size / beta.sum()
    ranking = np.argsort(-beta, kind="stable")
    if sparsity:
        return ranking[:size], beta[ranking[:size]]
    return sequential(p, covered, size, ridge, among=ranking[: _SUPPORT * size])
