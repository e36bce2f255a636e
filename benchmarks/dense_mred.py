"""MRED as its paper prints it, on n × n matrices: the oracle for the tests and the baseline for timing."""

import numpy as np
from scipy.spatial.distance import cdist


def deformed_kernel(k: np.ndarray, points: np.ndarray, gamma: float, neighbours: int) -> np.ndarray:
    """Steps 1 to 3, with γ inside the inverse of equation 14, scaled to a mean diagonal of 1."""
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    w = np.zeros_like(distances)
    np.put_along_axis(w, np.argpartition(distances, neighbours - 1)[:, :neighbours], 1, axis=1)
    w = np.maximum(w, w.T)
    mk = gamma * (np.diag(w.sum(axis=1)) - w) @ k
    deformed = k - k @ np.linalg.solve(np.eye(len(k)) + mk, mk)
    return deformed / deformed.diagonal().mean()


def algorithm_1(k: np.ndarray, sparsity: float, steps: int) -> np.ndarray:
    """Step 4: β after some rounds of equations 27 and 29. Column i of `alpha` is αᵢ."""
    beta = np.sqrt(np.sum(np.ones_like(k), axis=1) / sparsity)
    for _ in range(steps):
        alpha = np.linalg.solve(np.diag(1 / beta) + k, k)
        beta = np.sqrt(np.sum(alpha**2, axis=1) / sparsity)
    return beta


def design_cost(k: np.ndarray, picks: list[int], ridge: float) -> float:
    """The minimum over α of equation 22."""
    explained = k[:, picks] @ np.linalg.solve(k[np.ix_(picks, picks)] + ridge * np.eye(len(picks)), k[picks])
    return float(np.trace(k - explained))
