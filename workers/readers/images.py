"""A table's column of images: URLs, bytes, or the paths of files that came with it. No path is ever opened here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from schemas.files import ItemFileOptions
from service.base.wording import quoted
from workers.readers.archive import Images
from workers.readers.derived import adding
from workers.readers.roles import ColumnPlan
from workers.readers.table import Rows, Table, Target, batched, filled, values, words


def _image(cell: Any) -> Any:
    image = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
    return image.strip() if isinstance(image, str) else image


@dataclass(frozen=True)
class ImageColumn:
    name: str
    plan: ColumnPlan
    options: ItemFileOptions
    sent: Images | None

    def _is_path(self, image: Any) -> bool:
        """Beside a vector an image is only shown, and may be any text."""
        is_encoded = not any(role.startswith("view") for role in self.plan.roles.values())
        return is_encoded and isinstance(image, str) and "://" not in image and not image.startswith("data:")

    def files_not_sent(self, table: Table, head: Rows) -> list[str]:
        """The paths in the column, if the sender has asked for them in order to send the files."""
        if self.sent or not self.options.list_images:
            return []
        if not any(self._is_path(_image(cell)) for cell in filled(head.columns[self.name], 100)):
            return []
        images = (_image(cell) for rows in table.batches() for cell in values(rows.columns[self.name]))
        return list(dict.fromkeys(image for image in images if image and self._is_path(image)))

    def with_ids(self, table: Table, head: Rows, target: Target) -> Table:
        """Without other ids, an image's path is its id, if each has its own. Gives that column the role."""
        first = head.first(self.name)
        earlier = target.like.get("columns", {})
        if self.plan.having("id") or (earlier and "id" not in earlier.values()):
            return table
        if not (isinstance(first, dict) or self._is_path(first)):
            return table
        wider = adding(
            table, {f"{self.name}.path": lambda rows: list(map(_path, values(rows.columns[self.name])))}
        )
        paths = [path for rows in wider.batches() for path in words(rows, wider.names[-1])]
        if not all(paths) or len(set(paths)) < len(paths):
            return table
        self.plan.roles[wider.names[-1]] = "id"
        return wider

    def read(self, rows: Rows) -> Iterator[str | bytes]:
        for index, image in enumerate(map(_image, values(rows.columns[self.name]))):
            if not isinstance(image, str | bytes) or not image:
                raise rows.refusal(index, self.name, "there is no image. Give its URL, or remove the row.")
            if not (isinstance(image, str) and self._is_path(image)):
                yield image
            elif self.sent and ((content := self.sent(image)) is not None or self.options.skip_broken):
                yield content or b""
            else:
                fault = (
                    f"the image {quoted(image)} did not come with the table. The command and the Python client send "
                    "such files; or upload a ZIP of both, and set `table`. To do without the images, name the "
                    "column in ignore_columns."
                )
                raise rows.refusal(index, self.name, fault, "table")


def _path(cell: Any) -> Any:
    return cell.get("path") if isinstance(cell, dict) else cell


def with_images(rows: Rows, column: ImageColumn | None) -> Iterator[tuple[Rows, list[str | bytes] | None]]:
    """The rows with their images, in parts that are no larger than a chunk."""
    if column is None:
        yield rows, None
        return
    for part in batched(enumerate(column.read(rows)), lambda pair: len(pair[1])):
        some = rows if len(part) == len(rows.places) else rows.take([index for index, _ in part])
        yield some, [image for _, image in part]
