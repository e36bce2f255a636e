"""From margins to the chance of being right."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from workers.learning.labels import Labels
from workers.learning.models.base import HeldOut, decisions, margins


def calibrate(held_out: HeldOut, labels: Labels) -> Callable[[np.ndarray], np.ndarray]:
    """A rising logistic curve of the margin, fitted to whether held-out decisions were right."""
    truth = labels.targets[held_out.places].toarray() > 0
    right = (decisions(held_out.scores, labels.multi_label) == truth).all(axis=1)
    margin = margins(held_out.scores, labels.multi_label)
    design = np.column_stack([np.ones(len(margin)), margin])
    prior, stiffness = np.array([-0.5, 6.0]), np.diag([1.0, 0.1])
    theta = np.zeros(2)
    for _ in range(20):
        p = expit(design @ theta)
        hessian = design.T @ (design * (p * (1 - p))[:, None]) + stiffness
        theta += np.linalg.solve(hessian, design.T @ (right - p) - stiffness @ (theta - prior))
    return lambda margin: expit(theta[0] + max(theta[1], 0) * margin)
