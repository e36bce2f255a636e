"""Sentence embeddings, as the sentence-transformers library gives them.

That library needs PyTorch, so it is an extra. Most models run without it, in ONNX Runtime.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers

from schemas.settings import settings
from workers.encoders import bert
from workers.encoders.hub import ModelFiles, loading, model_files
from workers.encoders.recipes import NeedsLibrary, Recipe, modules, read_recipe, unit

_EXPORT_TOKENS = 256
"""Tokens that are read by a bare ONNX export, which does not say how many its model was trained on."""
_CHARACTERS_A_TOKEN = 16
_TOKENS_A_RUN = 1024
"""Enough to fill the cores, and little enough that attention stays in the processor's cache."""
_TEXTS_A_RUN = 32
"""In the library, whose own batches are of this size."""
REMEDY = (
    "Name another model, or a folder that holds it, in the pool's features, NEXTBATCH_TEXT_MODEL or "
    'NEXTBATCH_MULTILINGUAL_MODEL. A new pool needs no model with --lexical, or "features": {"text": "lexical"}.'
)


Step = Callable[[], None]
"""Called after each run of a model."""


def no_step() -> None:
    pass


def like_lengths(tokens: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """The places of the texts that are run together, so that little of a run is padding."""
    order = np.argsort([-len(some) for some in tokens], kind="stable")
    runs, start = [], 0
    while start < len(order):
        runs.append(order[start : (start := start + max(_TOKENS_A_RUN // len(tokens[order[start]]), 1))])
    return runs


def padded(tokens: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the mask of a run."""
    ids = np.zeros((len(tokens), max(map(len, tokens))), np.int64)
    mask = np.zeros_like(ids)
    for row, some in enumerate(tokens):
        ids[row, : len(some)], mask[row, : len(some)] = some, 1
    return ids, mask


@dataclass(frozen=True)
class LightEmbedder:
    tokenizer: Tokenizer
    states: bert.States
    recipe: Recipe

    def embed(self, texts: list[str], prompt: str | None, step: Step = no_step) -> np.ndarray:
        tokens = self._tokens([(self.recipe.prompt if prompt is None else prompt) + text for text in texts])
        parts = []
        for some in (runs := like_lengths(tokens)):
            parts.append(self._run([tokens[at] for at in some]))
            step()
        return np.concatenate(parts)[np.argsort(np.concatenate(runs))]

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        """The start of a long text is tokenized alone, and the whole only if that leaves room."""
        most = self.recipe.max_tokens
        cut = _CHARACTERS_A_TOKEN * most
        starts = (one.ids for one in self.tokenizer.encode_batch_fast([text[:cut] for text in texts]))
        return [
            (self.tokenizer.encode(text).ids if len(text) > cut and len(ids) < most else ids) or [0]
            for text, ids in zip(texts, starts, strict=True)
        ]

    def _run(self, tokens: list[list[int]]) -> np.ndarray:
        states = self.states(*padded(tokens))
        if states.ndim == 2:  # the graph holds the whole recipe
            return states
        return self.recipe.vectors([own[: len(some)] for own, some in zip(states, tokens, strict=True)])


@dataclass(frozen=True)
class LibraryEmbedder:
    model: Any

    def embed(self, texts: list[str], prompt: str | None, step: Step = no_step) -> np.ndarray:
        order, parts = np.argsort([-len(text) for text in texts], kind="stable"), []
        for start in range(0, len(order), _TEXTS_A_RUN):
            some = [texts[at] for at in order[start : start + _TEXTS_A_RUN]]
            parts.append(self.model.encode(some, prompt=prompt, show_progress_bar=False))
            step()
        return np.concatenate(parts).astype(np.float32)[np.argsort(order)]


def _tokenizer(files: ModelFiles, recipe: Recipe) -> Tokenizer:
    if "tokenizer.json" not in files:
        raise NeedsLibrary("it has no tokenizer.json")
    tokenizer = Tokenizer.from_file(str(files.path("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(recipe.max_tokens)
    if recipe.lower_case:
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
    return tokenizer


def _light(files: ModelFiles) -> LightEmbedder:
    from_weights = bert.is_bert(files)
    bare = not from_weights and "modules.json" not in files
    recipe = read_recipe(files, _EXPORT_TOKENS if bare else None)
    tokenizer = _tokenizer(files, recipe)
    if not bare and isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        # Where the two files differ, the library goes by the second.
        said = files.config("tokenizer_config.json").get("do_lower_case", tokenizer.normalizer.lowercase)
        if said != tokenizer.normalizer.lowercase:
            raise NeedsLibrary("its tokenizer.json and tokenizer_config.json differ on lower case")
    states = bert.from_weights(files) if from_weights else bert.from_graph(files, pooled=bare)
    return LightEmbedder(tokenizer, states, recipe)


def _first_edition(files: ModelFiles) -> LightEmbedder:
    first_token = files.config("1_Pooling/config.json").get("pooling_mode_cls_token")
    recipe = Recipe(_EXPORT_TOKENS, ("cls" if first_token else "mean",))
    return LightEmbedder(_tokenizer(files, recipe), bert.from_graph(files, pooled=True), recipe)


def _library(files: ModelFiles) -> LibraryEmbedder:
    import torch
    from sentence_transformers import SentenceTransformer

    modules(files)
    if not files.folder and Path(files.model).exists():  # which the library would prefer to the hub
        raise ValueError("a folder has the same name. To use that, give its full path")
    torch.set_num_threads(settings().threads)
    place = str(files.folder) if files.folder else files.model
    return LibraryEmbedder(SentenceTransformer(place, revision=files.revision, trust_remote_code=False))


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):  # importing PyTorch takes seconds
        return False
    import torch

    return torch.cuda.is_available()


def _embedder(files: ModelFiles) -> LightEmbedder | LibraryEmbedder:
    if "config.json" not in files and "modules.json" not in files and not bert.graph_name(files):
        raise FileNotFoundError("it has no modules.json, config.json or model.onnx")
    installed = find_spec("sentence_transformers") is not None
    if installed and "modules.json" in files and "model.safetensors" in files and _has_gpu():
        return _library(files)
    try:
        return _light(files)
    except NeedsLibrary as reason:
        if installed:
            return _library(files)
        raise ValueError(
            f"{reason}, so it needs the sentence-transformers library. Install that on the workers, "
            'in Nextbatch\'s folder: pip install ".[sentence-transformers]"'
        ) from None


def text_model_version(model: str) -> str | None:
    with loading(f'The text model "{model}"', REMEDY):
        return model_files(model).revision


@lru_cache(maxsize=2)
def load_embedder(model: str, edition: int = 2) -> LightEmbedder | LibraryEmbedder:
    with loading(f'The text model "{model}"', REMEDY):
        embedder = (_first_edition if edition == 1 else _embedder)(model_files(model, edition))
        embedder.embed(["A trial."], None)
    return embedder


def embed_texts(
    texts: Sequence[str], model: str, prompt: str | None = None, edition: int = 2, step: Step = no_step
) -> np.ndarray:
    """Vectors of length 1, as float32 of shape (texts, columns). `prompt` takes the place of the model's own.

    Pools that version 0.1.0 began are of `edition` 1: it read 4,096 characters and 256 tokens of each text,
    through the ONNX graph alone, and knew two poolings.
    """
    if edition == 1:
        texts = [text[: _CHARACTERS_A_TOKEN * _EXPORT_TOKENS] for text in texts]
    distinct = {text: at for at, text in enumerate(dict.fromkeys(texts or [""]))}
    vectors = unit(load_embedder(model, edition).embed(list(distinct), prompt, step))
    return vectors.astype(np.float32)[[distinct[text] for text in texts]]
