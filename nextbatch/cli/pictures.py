"""A sheet's images as files beside it, with a page that shows them: the server's links need a key."""

from __future__ import annotations

import html
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from nextbatch.cli.terminal import note, progress
from nextbatch.client.errors import Error

if TYPE_CHECKING:
    from nextbatch import Pool
    from nextbatch.schemas.batches import BatchItem

SUFFIXES = {"image/jpeg": ".jpg", "image/png": ".png", "image/gif": ".gif"}
PAGE = """<!doctype html>
<meta charset="utf-8">
<title>{title}</title>
<style>
  :root {{ color-scheme: light dark; font-family: system-ui, sans-serif }}
  body {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)); gap: 1.5rem; margin: 1.5rem }}
  figure {{ margin: 0; overflow-wrap: anywhere }}
  img {{ width: 100%; height: 14rem; object-fit: contain }}
</style>
{figures}
"""


def _download(pool: Pool, item: BatchItem) -> tuple[str, bytes] | None:
    """The media type and bytes of an image that was uploaded or is inline. Other addresses are never called."""
    image = item.image or ""
    uploaded = f"/v1/pools/{quote(pool.name, safe='')}/images/{quote(item.id, safe='')}"
    if image.startswith("data:") or image.endswith(uploaded):
        try:
            return pool.image(item.id, viewable=True)
        except Error as error:
            if error.code not in ("not_found", "unreadable_image", "over_limit"):
                raise
            note(f"The image of item {item.id!r} cannot be shown. {error.detail}")
    return None


def _figure(item: BatchItem, address: str) -> str:
    address = html.escape(address)
    return (
        f'<figure><a href="{address}"><img src="{address}" alt="" loading="lazy" referrerpolicy="no-referrer"></a>'
        f"<figcaption><b>{item.rank}</b> {html.escape(item.id)}</figcaption></figure>"
    )


def save(pool: Pool, items: Sequence[BatchItem], sheet: Path) -> tuple[Sequence[BatchItem], Path | None]:
    """The items with their images' paths from the sheet, and the page. Each sheet gets a new folder."""
    from nextbatch.client.uploads import OUR_MARK

    if not any(item.image for item in items):
        return items, None
    (parent := sheet.with_name(f"{sheet.stem}-images")).mkdir(exist_ok=True)
    folder = parent / Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent)).name
    folder.chmod(parent.stat().st_mode)
    (folder / OUR_MARK).touch()
    saved, figures = [], []
    with progress("Fetching images") as report:
        for item in items:
            found = _download(pool, item)
            if found:
                (file := folder / f"{item.rank:04}{SUFFIXES[found[0]]}").write_bytes(found[1])
                figures.append(_figure(item, file.name))
                item = item.model_copy(update={"image": file.relative_to(sheet.parent).as_posix()})
            elif item.image and item.image.lower().startswith(("http://", "https://")):
                figures.append(_figure(item, item.image))
            saved.append(item)
            report(len(saved) / len(items), "Fetching images")
    page = PAGE.format(title=html.escape(sheet.name), figures="\n".join(figures))
    (folder / "index.html").write_text(page, "utf-8", "replace")
    return saved, folder / "index.html"
