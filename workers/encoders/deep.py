"""The deep view of images: DINOv2 (Oquab and others, 2023), run in ONNX Runtime from its published weights."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image
from safetensors.numpy import load_file

from schemas.settings import settings
from workers.encoders.hub import loading, model_files
from workers.encoders.network import Network
from workers.encoders.recipes import unit

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_REMEDY = (
    "Name a DINOv2 model, or a folder with its config.json and model.safetensors, in the pool's features or in "
    'NEXTBATCH_IMAGE_MODEL. A new pool needs no model with --classic, or "features": {"image": "classic"}.'
)


@dataclass(frozen=True)
class Look:
    """How the network is shown an image, and what is kept of its answer."""

    side: int
    """Pixels."""
    middle: float | None
    """The share of the shorter side that a square from the middle spans. None squeezes in the whole image."""
    eight_bit: bool
    with_patches: bool
    """Whether the mean of the patches' states is set beside the class token."""
    gelu: str
    """ONNX's name for the approximation of that function."""


_LOOKS = {
    1: Look(side=224, middle=224 / 256, eight_bit=False, with_patches=False, gelu="tanh"),
    2: Look(side=196, middle=None, eight_bit=True, with_patches=True, gelu="none"),
}
"""By the pool's edition. Pools that version 0.1.0 began are of the first."""


@dataclass(frozen=True)
class ImageEmbedder:
    session: onnxruntime.InferenceSession
    patch: int
    look: Look

    def pixels(self, image: Image.Image) -> np.ndarray:
        box = None
        if self.look.middle:
            side = min(image.size) * self.look.middle
            left, top = (image.width - side) / 2, (image.height - side) / 2
            box = left, top, left + side, top + side
        return np.asarray(image.resize((self.look.side, self.look.side), Image.Resampling.BICUBIC, box=box))

    def embed(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        """Vectors of length 1, as float32 of shape (images, columns)."""
        with ThreadPoolExecutor(settings().threads) as threads:
            return unit(np.stack(list(threads.map(self._embed_one, pixels))))

    def _embed_one(self, pixels: np.ndarray) -> np.ndarray:
        """Alone, since the rounding to 8 bits would otherwise depend on the other images."""
        grid = self.look.side // self.patch
        scaled = (pixels.astype(np.float32) / 255 - _MEAN) / _DEVIATION
        patches = scaled.reshape(grid, self.patch, grid, self.patch, 3).transpose(0, 2, 4, 1, 3)
        [[states]] = self.session.run(None, {"patches": patches.reshape(1, grid**2, -1)})
        return unit(np.stack([states[0], states[1:].mean(axis=0)][: 1 + self.look.with_patches])).ravel()


def _bicubic(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix of the resampling that the model was trained with: Keys's kernel, a = −0.75."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    t = np.abs(taps - centres[:, None])
    weights = np.where(t <= 1, (1.25 * t - 2.25) * t * t + 1, -0.75 * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1).astype(int)), weights)
    return matrix


def _session(
    config: dict[str, Any], weights: dict[str, np.ndarray], look: Look
) -> onnxruntime.InferenceSession:
    positions = weights["embeddings.position_embeddings"][0]
    side = round((len(positions) - 1) ** 0.5)
    resample = _bicubic(side, look.side // config["patch_size"])
    grid = np.einsum(
        "ai,bj,ijd->abd", resample, resample, positions[1:].reshape(side, side, -1), optimize=True
    )
    projection, bias = (
        weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias")
    )
    net = Network(weights, config["num_attention_heads"], config["layer_norm_eps"], eight_bit=look.eight_bit)
    tokens = net.step("MatMul", "patches", projection.reshape(len(bias), -1).T)
    tokens = net.step("Add", tokens, grid.reshape(-1, len(bias)) + bias)
    tokens = net.step("Concat", weights["embeddings.cls_token"] + positions[0], tokens, axis=1)
    for layer in (f"encoder.layer.{number}." for number in range(config["num_hidden_layers"])):
        first, second = (weights[f"{layer}layer_scale{number}.lambda1"] for number in (1, 2))
        attended = net.attend(net.normalise(tokens, layer + "norm1"), layer + "attention.attention")
        tokens = net.step("Add", tokens, net.linear(attended, layer + "attention.output.dense", first))
        hidden = net.step(
            "Gelu",
            net.linear(net.normalise(tokens, layer + "norm2"), layer + "mlp.fc1"),
            approximate=look.gelu,
        )
        tokens = net.step("Add", tokens, net.linear(hidden, layer + "mlp.fc2", second))
    return net.session({"patches": np.float32}, net.normalise(tokens, "layernorm"), threads=1)


def image_model_version(model: str) -> str | None:
    with loading(f'The image model "{model}"', _REMEDY):
        return model_files(model).revision


@lru_cache(maxsize=2)
def load_image_embedder(model: str, edition: int = 2) -> ImageEmbedder:
    with loading(f'The image model "{model}"', _REMEDY):
        files, look = model_files(model, edition), _LOOKS[edition]
        config = files.config("config.json")
        if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn"):
            raise ValueError("it has no config.json of DINOv2 small, base or large")
        stored = load_file(files.path("model.safetensors"))
        weights = {name.removeprefix("dinov2."): np.asarray(one, np.float32) for name, one in stored.items()}
        return ImageEmbedder(_session(config, weights, look), config["patch_size"], look)
