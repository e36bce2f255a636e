"""`nextbatch backup` and `restore`. They use the server's settings, not its API."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nextbatch.cli import terminal
from nextbatch.cli.commands.serve import DataDir
from nextbatch.cli.failures import Failure
from nextbatch.cli.options import Json, reporting
from nextbatch.client.discovery import DATA_DIR

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", file_okay=False, help="The backup's folder.")]


def _copy(folder: Path, data_dir: Path, *, restoring: bool) -> Json:
    os.environ["NEXTBATCH_DATA_DIR"] = str(data_dir)
    from service.ops.backup import back_up, restore
    from service.store.privacy import keep_private

    keep_private()
    with terminal.progress("Copying") as report:
        copied = (restore if restoring else back_up)(folder, report)
    amount = f"{terminal.counted(copied.rows, 'row')} and {terminal.counted(copied.files, 'file')}"
    terminal.say(f"Restored {amount} from {folder}." if restoring else f"Saved {amount} in {folder}.")
    if copied.revoked is None:
        terminal.note(
            "The blob store that it came from is out of reach, so keys revoked since then work again. "
            "Check `nextbatch keys list`."
        )
    elif copied.revoked:
        terminal.say(f"Kept revoked: {terminal.counted(copied.revoked, 'key')} that it still held.")
    if copied.missing:
        where = "the backup" if restoring else "the blob store (NEXTBATCH_BLOB_URL)"
        raise Failure(
            f"All else was copied, but {where} lacks {terminal.counted(len(copied.missing), 'blob')} "
            f"with users' data, such as {copied.missing[0]}."
        )
    if copied.shut:
        raise Failure(
            f"All was restored, but the secrets of {terminal.counted(copied.shut, 'destination')} cannot be read. "
            "Start the server with the NEXTBATCH_SECRET_KEY that they were stored under."
        )
    return asdict(copied)


@reporting
def backup(folder: Folder, data_dir: DataDir = DATA_DIR) -> Json:
    """Copy the database and the blobs into a new folder. The server may keep running."""
    return _copy(folder, data_dir, restoring=False)


@reporting
def restore(folder: Folder, data_dir: DataDir = DATA_DIR) -> Json:
    """Fill a new database and blob store from a backup."""
    return _copy(folder, data_dir, restoring=True)
