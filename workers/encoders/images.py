"""An image's classic views: three of colour, two of texture and one of shape."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import fft

_SIDE = 96
"""The views are measured on a square of this many pixels, whatever the image's size."""


def image_views(image: Image.Image) -> dict[str, np.ndarray]:
    square = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    hsv = np.asarray(square.convert("HSV")).reshape(-1, 3).T
    grey = np.asarray(square.convert("L"), np.float32) / 255
    views = {
        "colour_moments": _colour_moments(hsv),
        "hsv_histogram": _hsv_histogram(hsv),
        "correlogram": _correlogram(np.asarray(square)),
        "gabor": _gabor(grey),
        "wavelet": _wavelet(grey),
        "edges": _edge_directions(grey),
    }
    return {name: view.astype(np.float32) for name, view in views.items()}


def _colour_moments(hsv: np.ndarray) -> np.ndarray:
    """Mean, deviation and skew of hue, saturation and value: 9 columns."""
    channels = np.ascontiguousarray(hsv) / 255
    mean = channels.mean(axis=1)
    centred = channels - mean[:, None]
    squared = centred * centred
    return np.concatenate([mean, np.sqrt(squared.mean(axis=1)), np.cbrt((squared * centred).mean(axis=1))])


def _hsv_histogram(hsv: np.ndarray) -> np.ndarray:
    """8 hues × 3 saturations × 3 values: 72 columns. Roots, so that Euclidean distance is Hellinger's."""
    hue, saturation, value = hsv.astype(np.intp)
    # Red lies on both ends of the scale, and thus in the middle of the first bin.
    bins = (hue + 16) % 256 // 32 * 9 + np.digitize(saturation, (32, 96)) * 3 + value * 3 // 256
    return np.sqrt(np.bincount(bins, minlength=72) / len(bins))


def _correlogram(rgb: np.ndarray) -> np.ndarray:
    """For each of 4 × 4 × 4 colours, the chance that a pixel 1, 3, 5 or 7 away has it too: 64 columns."""
    levels = rgb >> 6
    colours = levels[..., 0] * 16 + levels[..., 1] * 4 + levels[..., 2]
    alike = np.zeros(colours.shape, np.uint8)
    for step in (1, 3, 5, 7):
        alike[step:] += colours[step:] == colours[:-step]
        alike[:, step:] += colours[:, step:] == colours[:, :-step]
    counts = np.bincount(colours.ravel(), minlength=64)
    # The added pixels keep a speck of colour from counting as much as a field of it.
    return np.bincount(colours.ravel(), alike.ravel(), 64) / (8 * (counts + 20))


@cache
def _gabor_bank() -> np.ndarray:
    """Log-Gabor transfer functions at 4 scales and 6 orientations, of shape (24, side, side)."""
    across, down = np.meshgrid(fft.fftfreq(_SIDE), fft.fftfreq(_SIDE))
    radius, angle = np.maximum(np.hypot(across, down), 1e-9), np.arctan2(down, across)
    radial = np.exp(
        -(np.log(radius * np.array([3, 6, 12, 24])[:, None, None]) ** 2) / (2 * np.log(0.65) ** 2)
    )
    turn = np.angle(np.exp(1j * (angle - np.arange(6)[:, None, None] * np.pi / 6)))
    angular = np.exp(-(turn**2) / (2 * (np.pi / 9) ** 2))
    return (radial[:, None] * angular).reshape(24, _SIDE, _SIDE).astype(np.float32)


def _gabor(grey: np.ndarray) -> np.ndarray:
    """Mean amplitude and root mean energy of each filter's response: 48 columns."""
    responses = np.abs(fft.ifft2(fft.fft2(grey) * _gabor_bank(), overwrite_x=True))
    return _strength(responses.reshape(24, -1))


def _wavelet(grey: np.ndarray) -> np.ndarray:
    """The same two moments of the four bands at each of five levels of a Haar transform: 40 columns."""
    moments = []
    for _ in range(5):
        a, b, c, d = grey[::2, ::2], grey[::2, 1::2], grey[1::2, ::2], grey[1::2, 1::2]
        grey = (a + b + c + d) / 4
        bands = np.stack([grey - grey.mean(), (a - b + c - d) / 4, (a + b - c - d) / 4, (a - b - c + d) / 4])
        moments.append(_strength(np.abs(bands).reshape(4, -1)))
    return np.concatenate(moments)


def _strength(amplitudes: np.ndarray) -> np.ndarray:
    # Roots, or a few busy images would stand far from all the rest.
    return np.sqrt(np.concatenate([amplitudes.mean(axis=1), np.sqrt((amplitudes * amplitudes).mean(axis=1))]))


def _edge_directions(grey: np.ndarray) -> np.ndarray:
    """The share of pixels on an edge in each of 18 directions, for faint and for strong edges: 36 columns."""
    smooth_down, smooth_across = (
        grey[:-2] + 2 * grey[1:-1] + grey[2:],
        grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:],
    )
    across, down = smooth_down[:, 2:] - smooth_down[:, :-2], smooth_across[2:] - smooth_across[:-2]
    direction = np.rint(np.arctan2(down, across) * (18 / np.pi)).astype(np.intp) % 18
    level = np.digitize(np.hypot(across, down), (0.1, 0.5))
    return np.sqrt(np.bincount((level * 18 + direction).ravel(), minlength=54)[18:] / level.size)
