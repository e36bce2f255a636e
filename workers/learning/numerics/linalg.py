"""The small pieces of linear algebra that features, models and strategies share."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

TINY = 1e-12


def squared_lengths(a: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, a)


def unit(a: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1; a row of zeros stays."""
    return a / np.sqrt(squared_lengths(a) + TINY)[:, None]


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) squared Euclidean distances."""
    d2 = a @ (-2 * b).T
    d2 += squared_lengths(a)[:, None]
    d2 += squared_lengths(b)
    return d2.clip(0, np.inf, out=d2)  # with one bound, NumPy takes four times as long


def gaussian(a: np.ndarray, b: np.ndarray, gamma: float) -> np.ndarray:
    """(len(a), len(b)) values of exp(−γ d²)."""
    d2 = squared_distances(a, b)
    d2 *= -float(gamma)
    # Smaller values would soon be subnormal numbers, which slow a matrix product many times over.
    return np.exp(d2.clip(-30, 0, out=d2), out=d2)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along rows. No share is so small as to be a subnormal number, which would slow a matrix product."""
    shares = logits - logits.max(axis=1, keepdims=True)
    np.exp(shares.clip(-30, 0, out=shares), out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def scale_to_unit(a: np.ndarray) -> np.float32:
    """The factor that gives `a` a mean squared row length of 1."""
    return np.float32(1 / np.sqrt(squared_lengths(a).mean() + TINY))


def top_directions(a: np.ndarray, count: int) -> np.ndarray:
    """(columns, ≤ count): the leading right singular vectors of `a`, without its null space; at least one."""
    if a.shape[1] > min(len(a), 8 * count):
        # Subspace iteration narrows a wide matrix, whose own Gram matrix would be too large to factorise.
        shape = (len(a), min(len(a), 2 * count))
        left = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _ in range(3):
            left = np.linalg.qr(a @ (a.T @ left))[0]
        right = np.linalg.qr(a.T @ left)[0]
        return right @ top_directions(a @ right, count)
    values, vectors = np.linalg.eigh((a.T @ a).astype(np.float64))
    keep = int(np.clip(np.sum(values > 1e-6 * values[-1] + TINY), 1, count))
    return vectors[:, ::-1][:, :keep].astype(np.float32)


def inverse_root(gram: np.ndarray, floor: float = 1e-5) -> np.ndarray:
    """T with Tᵀ gram T = I, over the eigenvalues above `floor` times the largest, the largest first."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    keep = np.flatnonzero(values >= floor * values[-1])[::-1]
    return (vectors[:, keep] / np.sqrt(np.maximum(values[keep], TINY))).astype(np.float32)


def logistic(
    design: np.ndarray, right: np.ndarray, weights: np.ndarray, prior: np.ndarray, firmness: np.ndarray
) -> np.ndarray:
    """Logistic regression of a mask on a few columns, under a normal prior with the precision `firmness`."""
    theta = np.zeros(len(prior))
    for _ in range(20):  # Newton's method
        p = expit(design @ theta)
        hessian = design.T * (weights * p * (1 - p)) @ design + firmness
        theta += np.linalg.solve(hessian, design.T @ (weights * (right - p)) - firmness @ (theta - prior))
    return theta


def nonnegative(
    design: np.ndarray, wanted: np.ndarray, prior: np.ndarray, firmness: np.ndarray
) -> np.ndarray:
    """The w ≥ 0 of the least |wᵀ design − wanted|² + Σ firmness (w − prior)²."""
    lower = np.linalg.cholesky(design @ design.T + np.diag(firmness))
    return nnls(lower.T, np.linalg.solve(lower, design @ wanted + firmness * prior))[0]


def spread_sample(n: int, size: int, seed: int = 0) -> np.ndarray:
    """All of 0..n-1, or `size` of them at random, ascending."""
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(seed).choice(n, size, replace=False))
