"""How to read an uploaded file. The options are form fields beside `file`, or query parameters."""

from typing import Annotated, Literal

from pydantic import Field

from .base import COMMAS, Request, SourceName, Text, Word

Names = Annotated[list[Text], COMMAS]


class FileOptions(Request):
    id_column: Text | None = None
    """Any column may be a nested field, named by its path, such as `fields.text`."""
    label_column: Text | None = None
    """Also an array of an `.npz` file, a control of a Label Studio export, or a list of yes-or-no columns."""
    text_column: Text | None = None
    image_column: Text | None = None
    ignore_columns: Names = []
    """Columns to leave out altogether."""
    label_separator: Text | None = Field(None, min_length=1)
    """Between the classes in one cell, in a multi-label pool. Default: `|`, `;`, a new line, `,` or `#`."""
    missing_values: Names = []
    """Cells that stand for no label, such as `-1` or `[]`, or for a missing feature."""
    last_seen_row: int | None = Field(None, ge=0)
    """The last row that annotators have seen. Up to it an empty list says that nothing applies; past it, no label."""
    as_typed: bool = False
    """No spreadsheet has rewritten the ids and labels, so `1.1` is not `1.10`."""
    encoding: Text | None = None
    """Of a text file or of the names in a ZIP, such as `cp1252`. Default: detected."""
    delimiter: Literal[",", ";", "|", "tab", "space"] | None = None
    """Of a text table. Default: detected."""
    quoted: bool | None = None
    """Whether quotes enclose cells, or are the text's own. Default: detected."""
    header_row: int | None = Field(None, ge=0, le=1000)
    """The row that names the columns, from 1, or 0 if there is none. Default: detected."""
    sheet: Text | None = None
    """Of a workbook."""
    replace: bool = False
    """Accept new content under known ids, and labels that replace others where neither names an annotator."""
    dry_run: bool = False
    """Read and check the file and report on it, but store nothing."""


class LabelFileOptions(FileOptions):
    annotator: Word | None = None
    """Who gave the labels in rows that name no annotator."""
    human_only: bool = False
    """Of an export, read only the rows whose `source` is `human`, and look for no corrections in the others."""


class PredictionFileOptions(FileOptions):
    source: SourceName | None = None
    """Who made them. Default: the `label_column`, or else the file's name without its suffix."""
    confidence_column: Text | None = None
    score_columns: Names = []
    """A column of scores for each class, named after it."""
    replace: bool = False
    """Drop all the source's earlier predictions, also those on other items."""
    skip_unknown: bool = False
    """Leave out the rows about items that the pool lacks."""


class ItemFileOptions(FileOptions):
    prediction_column: Text | None = None
    """What an LLM or another model says of each item. The column's name is that of the source."""
    confidence_column: Text | None = None
    """Of those predictions."""
    vector_column: Text | None = None
    feature_columns: Names = []
    """The columns to learn from, beside any text, image or vector. The rest go to `data`."""
    category_columns: Names = []
    """Features that are categories, even if they look like numbers."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Default: detected."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. Default: detected."""
    folder_labels: bool = False
    """Take the folder of each image or text in a ZIP as its label."""
    folder_level: int | None = Field(None, ge=1)
    """Which folder of a path is the label, counted from the top."""
    table: Text | None = None
    """The table in a ZIP that also holds the images that it names."""
    list_images: bool = False
    """If a table names image files, succeed with their paths in `file.image_paths`, and store nothing."""
    skip_broken: bool = False
    """Leave out images that cannot be read, and list them in the result."""
