"""Finding a pretrained model's files, in a folder or on the Hugging Face hub."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

_PATIENCE = 10
"""Seconds for the hub to answer, before a download starts."""


def model_file(model: str, *names: str, download: bool = True) -> Path:
    """The first of `names` that the model has.

    A downloaded copy is used without asking the hub, so that a pool's vectors stay comparable.
    """
    folder = Path(model).expanduser()
    if folder.is_dir() or folder.is_absolute():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise FileNotFoundError(f"there is no {names[0]} in {folder}")
    for name in names:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(model, name, local_files_only=True))
    for name in names if download else ():
        with suppress(HfHubHTTPError):
            # Asked first, since a download retries for minutes when there is no network.
            get_hf_file_metadata(hf_hub_url(model, name), timeout=_PATIENCE)
            return Path(hf_hub_download(model, name))
    raise FileNotFoundError(f"the hub serves no {names[0]} for it")
