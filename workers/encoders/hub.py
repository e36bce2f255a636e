"""Finding a pretrained model's files, in a folder or on the Hugging Face hub."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

_PATIENCE = 5
"""Seconds for the hub to answer, before a download starts."""


def model_file(model: str, *names: str, download: bool = True) -> Path:
    """The first of `names` that the model has.

    A downloaded copy is used without asking the hub, so that a pool's vectors stay comparable if the model changes there.
    """
    folder = Path(model).expanduser()
    if folder.is_dir() or folder.is_absolute():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise FileNotFoundError(f"there is no {names[0]} in {folder}")
    for cached in (True, False) if download else (True,):
        for name in names:
            with suppress(EntryNotFoundError):
                return Path(hf_hub_download(model, name, local_files_only=cached, etag_timeout=_PATIENCE))
    raise FileNotFoundError(f"the hub cannot be reached, or has no {names[0]} for it")
