"""A pretrained model's files, in a folder or on the Hugging Face hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import CachedRepoTreeNotFoundError, HfHubHTTPError, LocalEntryNotFoundError

from schemas.problem import Refusal
from schemas.settings import Settings

_PATIENCE = 10
"""Seconds for the hub to answer, before a download starts."""
_ANSWERS = {
    401: "the hub has no public model of that name, or does not accept the server's HF_TOKEN",
    403: "the hub denies access to it",
    404: "the hub has no such model",
    429: "the hub is limiting this server's requests, so try again later",
}


@dataclass(frozen=True)
class ModelFiles:
    model: str
    folder: Path | None
    """None for a model on the hub."""
    listed: frozenset[str] = frozenset()
    revision: str | None = None

    def __contains__(self, name: str) -> bool:
        return (self.folder / name).is_file() if self.folder else name in self.listed

    def path(self, name: str) -> Path:
        """A downloaded copy is used without asking the hub, so that a pool's vectors stay comparable."""
        if name not in self:
            raise FileNotFoundError(f"it has no {name}")
        if self.folder:
            return self.folder / name
        with suppress(LocalEntryNotFoundError):
            return Path(hub.hf_hub_download(self.model, name, revision=self.revision, local_files_only=True))
        # Asked first, since a download retries for minutes when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(self.model, name, revision=self.revision), timeout=_PATIENCE)
        return Path(hub.hf_hub_download(self.model, name, revision=self.revision))

    def config(self, name: str) -> Any:
        """The content of a JSON file, or {} if the model has none of that name."""
        return json.loads(self.path(name).read_bytes()) if name in self else {}


def model_files(model: str, edition: int = 2) -> ModelFiles:
    """A folder goes by its full path, so that no name on the hub leads to one. The first edition took any path.

    A name may end in @ and a commit. Otherwise it is the version that this host has, or else the newest.
    """
    folder = Path(model).expanduser()
    if folder.is_absolute() or (edition == 1 and folder.is_dir()):
        if not folder.is_dir():
            raise FileNotFoundError("there is no such folder")
        return ModelFiles(model, folder)
    model, _, commit = model.partition("@")
    revision = commit or _downloaded(model)
    with suppress(CachedRepoTreeNotFoundError):
        return _listed(model, revision)
    # Only the hub's list tells a file that the model lacks from one that is not downloaded yet.
    try:
        hub.HfApi().model_info(model, revision=revision, timeout=_PATIENCE)
    except Exception:
        # A download by the first edition lacks the files that say how a model is run. Only the default needs none.
        snapshot = _cache(model) / "snapshots" / (revision or "")
        whole = (
            edition == 1
            or model == Settings.model_fields["text_model"].default
            or (snapshot / "config.json").exists()
        )
        if revision is None or not (whole and snapshot.is_dir()):
            raise
        return ModelFiles(model, snapshot, revision=revision)
    with hub.utils.disable_progress_bars():
        hub.snapshot_download(model, revision=revision, allow_patterns=["config.json", "modules.json"])
    return _listed(model, revision or _downloaded(model))


def _listed(model: str, revision: str | None) -> ModelFiles:
    listed = hub.get_cached_repo_tree(model, revision=revision)
    return ModelFiles(model, None, frozenset(file.path for file in listed), revision)


def _cache(model: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")


def _downloaded(model: str) -> str | None:
    """The commit that earlier downloads came from."""
    reference = _cache(model) / "refs/main"
    return reference.read_text().strip() if reference.is_file() else None


@contextmanager
def loading(what: str, remedy: str) -> Iterator[None]:
    """Turns any failure into a refusal. The hub's client, the tokenizer and the runtimes share no class of error."""
    try:
        yield
    except Exception as error:
        raise Refusal(f"{what} cannot be loaded: {_cause(error)}. {remedy}", "model_unavailable") from error


def _cause(error: BaseException) -> str:
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        return f"{_ANSWERS.get(status, 'the hub is failing, so try again later')} (HTTP {status})"
    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        return _cause(error.__cause__)
    line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"the hub cannot be reached ({line})" if type(error).__module__.startswith("httpx") else line
