"""How to read an uploaded file. The options are form fields beside `file`, or query parameters."""

from schemas.base import Request, Text


class FileOptions(Request):
    id_column: Text | None = None
    label_column: Text | None = None
    encoding: Text | None = None
    """Of a text file, such as `cp1252`. Default: detected."""
    sheet: Text | None = None
    """Of a workbook."""


class LabelFileOptions(FileOptions):
    pass


class ItemFileOptions(FileOptions):
    text_column: Text | None = None
    image_column: Text | None = None
    vector_column: Text | None = None
    folder_labels: bool = False
    """Take the folder of each image in a ZIP as its label."""
    skip_broken: bool = False
    """Leave out images that cannot be read, and list them in the result."""
    replace: bool = False
    """Accept new content under known ids."""
