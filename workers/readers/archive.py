"""ZIP archives: the checks that all of them get, and archives of images or texts."""

import posixpath
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from schemas.files import ItemFileOptions
from schemas.names import is_image_name, items_among, member_name
from schemas.problem import Refusal
from schemas.settings import settings, within_limit
from service.base.chunks import Chunk
from service.base.wording import quoted
from service.tasks.spelling import Known
from workers.readers.folders import folder_labels
from workers.readers.table import Target, batched, listed
from workers.readers.text_files import checked_encoding, decoded

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
Images = Callable[[str], bytes | None]
"""The image that a table names by this path, if it came with the table."""


def unpacked(stream: Any, scratch: ExitStack) -> Path:
    """A temporary file with what the stream unpacks to."""
    file: IO[bytes] = scratch.enter_context(tempfile.NamedTemporaryFile(prefix="nextbatch-"))  # noqa: SIM115
    while block := stream.read(2**20):
        within_limit("max_file_bytes", file.tell() + len(block), "Bytes in the file, unpacked, at least")
        file.write(block)
    file.flush()
    return Path(file.name)


def checked_members(archive: ZipFile, encoding: str | None = None) -> dict[str, ZipInfo]:
    """The files by name. `zipfile` reads no more than a member declares, so the declared sizes can be trusted."""
    size = sum(member.file_size for member in archive.infolist())
    within_limit("max_file_bytes", size, "Bytes in the archive, unpacked")
    members = {}
    for member in archive.infolist():
        name = _name(member, encoding and checked_encoding(encoding))
        if re.match(r"/|[A-Za-z]:/", name) or ".." in name.split("/"):
            raise Refusal(
                f"The archive names a path outside itself: {quoted(name)}. Pack it with relative paths."
            )
        if member.flag_bits & _ENCRYPTED:
            raise Refusal(f"{quoted(name)} is encrypted. Pack the archive without a password.")
        # zipfile puts no bound on what one read of the other methods unpacks to.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Refusal(f"{quoted(name)} is packed by an unusual method. Pack the archive with Deflate.")
        if name in members:
            raise Refusal(f"The archive holds {quoted(name)} twice. Pack it again.")
        if not name.endswith("/"):
            members[name] = member
    return members


def _name(member: ZipInfo, encoding: str | None) -> str:
    name = member.filename
    if not (member.flag_bits & _UTF8_NAME or name.isascii() or name != member.orig_filename):
        raw, name = name.encode("cp437"), ""
        # macOS and Info-ZIP write UTF-8 without saying so, and Windows the code page of its language.
        with suppress(UnicodeError):
            name = raw.decode()
        if encoding:
            with suppress(UnicodeError) if name else ExitStack():
                name = raw.decode(encoding)
        # Read as the default, another script comes out as symbols, or as a run of accented letters.
        if not name and re.search(r"[^\0-\x7f]{3}|[^\0-\x7fÀ-ÿ]", name := member.filename):
            raise Refusal(
                f"The archive does not say how its names are encoded, and one reads {quoted(name)}. Set encoding to "
                "that of the computer that packed it, such as gbk, cp932, cp949, cp866 or cp850.",
                field="encoding",
            )
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _is_litter(name: str) -> bool:
    parts = name.casefold().split("/")
    return any(part.startswith(".") or part in ("__macosx", "thumbs.db", "desktop.ini") for part in parts)


def unpack_table(path: Path, options: ItemFileOptions, scratch: ExitStack) -> tuple[Path, Images]:
    """The archive's table, and the images beside it. A path in it is only ever looked up in the archive."""
    archive = scratch.enter_context(ZipFile(path))
    members, name = checked_members(archive), unicodedata.normalize("NFC", options.table or "")
    if name not in members:
        raise Refusal(f"The archive holds no {quoted(name)}, only {listed(list(members), 5)}.", field="table")

    def image(cell: str) -> bytes | None:
        inside = posixpath.join(posixpath.dirname(name), member_name(cell))
        if (member := members.get(unicodedata.normalize("NFC", inside))) is None:
            return None
        if options.skip_broken and member.file_size > settings().max_image_bytes:
            return None
        within_limit("max_image_bytes", member.file_size, f"Bytes in {quoted(cell)}")
        return _content(archive, member)

    with archive.open(members[name]) as table:
        return unpacked(table, scratch), image


def _content(archive: ZipFile, member: ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size)


def folder_chunks(
    path: Path, options: ItemFileOptions, target: Target, report: dict[str, Any]
) -> Iterator[tuple[Chunk, float]]:
    """Each image or text file is an item, and its path is its id."""
    with ZipFile(path) as archive:
        members = checked_members(archive, options.encoding)
        members = {name: member for name, member in members.items() if not _is_litter(name)}
        names, notes = sorted(items_among(members)), report["notes"]
        others = sorted(members.keys() - set(names))
        if not names:
            found = f", only {listed(others, 5)}" if others else ""
            raise Refusal(
                f"The archive holds no images{found}. Upload a table as it is, or set `table` to its name."
            )
        noun = "image" if is_image_name(names[0]) else "text"
        within_limit("max_items", len(names), f"{noun.capitalize()}s in the archive")
        if others:
            notes.append(f"Files that are not {noun}s were left out: {listed(others, 5)}.")
        by_folder = options.folder_labels or options.folder_level
        if by_folder and target.task.marks_text:
            raise Refusal(
                "a folder names a class of whole items, and cannot give spans.", field="folder_labels"
            )
        classes = folder_labels(names, options.folder_level) if by_folder else {}
        if by_folder and not any(classes.values()):
            notes.append(
                "No folder is named as a class would be, so there are no labels. Set folder_level for one."
            )
        limit = f"max_{noun}_bytes"
        huge = [name for name in names if members[name].file_size > getattr(settings(), limit)]
        if huge and not options.skip_broken:
            within_limit(
                limit, members[huge[0]].file_size, f"Bytes in {quoted(huge[0])}", field="skip_broken"
            )
        if huge:
            notes.append(f"Files past NEXTBATCH_{limit.upper()} were left out: {listed(huge)}.")
            names = sorted(set(names) - set(huge))
        done, known = 0, Known()
        for batch in batched(names, lambda name: members[name].file_size):
            contents = [_content(archive, members[name]) for name in batch]
            labels = [target.task.read([classes[name]], known) for name in batch] if classes else None
            done += len(batch)
            if noun == "image":
                yield Chunk(batch, batch, images=contents, labels=labels), done / len(names)
            else:
                texts = [
                    decoded(*pair, options.encoding, notes) for pair in zip(contents, batch, strict=True)
                ]
                if not target.task.marks_text:
                    texts = [text.replace("\r\n", "\n").strip() for text in texts]
                yield Chunk(batch, batch, texts=texts, labels=labels), done / len(names)
