"""The options that say how a file is read and what kind of pool it fills. They mirror `schemas.files`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nextbatch.cli.options import Json, given
from nextbatch.schemas.names import ModelKind, TaskKind

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what is understood, and store nothing.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the file, whatever it holds.")]
ImageFolder = Annotated[
    Path | None,
    typer.Option(help="Holds the images that a table names. Default: its own, or the current one."),
]


def _column(role: str) -> Any:
    return typer.Option(metavar="NAME", help=f"The column of {role}. Default: found by its usual names.")


def _names(text: str) -> Any:
    return typer.Option(metavar="A,B", help=text)


@dataclass(frozen=True)
class Reading:
    id_column: Annotated[str | None, _column("ids")] = None
    label_column: Annotated[str | None, _column("labels, or A,B,C for one of yes or no for each class")] = (
        None
    )
    text_column: Annotated[str | None, _column("texts")] = None
    image_column: Annotated[str | None, _column("images' URLs or paths")] = None
    ignore_columns: Annotated[str | None, _names("Columns to leave out.")] = None
    missing_values: Annotated[str | None, _names("Cells that stand for no label or a missing number.")] = None
    last_seen_row: Annotated[
        int | None, typer.Option(min=0, metavar="ROW", help="Past this row, an empty list is no label.")
    ] = None
    as_typed: Annotated[
        bool, typer.Option("--as-typed", help="No spreadsheet has rewritten ids or labels.")
    ] = False
    label_separator: Annotated[
        str | None, typer.Option(help="Between the classes of one item. Default: | ; , or #")
    ] = None
    encoding: Annotated[str | None, typer.Option(help="Such as cp1252. Default: detected.")] = None
    delimiter: Annotated[
        Literal[",", ";", "|", "tab", "space"] | None,
        typer.Option(metavar="MARK", help="One of , ; | tab space. Default: detected."),
    ] = None
    quoted: Annotated[
        bool | None,
        typer.Option("--quoted/--unquoted", help="Whether quotes enclose cells. Default: detected."),
    ] = None
    header_row: Annotated[
        int | None, typer.Option(help="The row that names the columns, or 0 for none. Default: detected.")
    ] = None
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None

    def fields(self) -> Json:
        """As the API's form fields."""
        said_no = {name: False for name in ("quoted", "day_first") if getattr(self, name, None) is False}
        return given(**vars(self)) | said_no


@dataclass(frozen=True)
class PredictionReading(Reading):
    confidence_column: Annotated[str | None, _column("confidences")] = None
    score_columns: Annotated[str | None, _names("A column of scores for each class, named after it.")] = None


@dataclass(frozen=True)
class ItemReading(Reading):
    vector_column: Annotated[str | None, _column("vectors")] = None
    feature_columns: Annotated[str | None, _names("The columns to learn from.")] = None
    category_columns: Annotated[str | None, _names("Columns of numbers that are really categories.")] = None
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark. Default: detected.")
    ] = None
    day_first: Annotated[
        bool | None,
        typer.Option("--day-first/--month-first", help="How to read 01/02/2024. Default: detected."),
    ] = None
    folder_labels: Annotated[
        bool, typer.Option("--folder-labels", help="Take each file's folder as its label.")
    ] = False
    folder_level: Annotated[
        int | None, typer.Option(metavar="N", help="Which folder of a path is the label, from the top.")
    ] = None
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table in a ZIP that also holds its images.")
    ] = None
    skip_broken: Annotated[
        bool, typer.Option("--skip-broken", help="Leave out images that cannot be read.")
    ] = False


def _located(model: str | None) -> str | None:
    """The server takes a folder by its full path."""
    return str(Path(model).resolve()) if model and Path(model).is_dir() else model


def _pretrained(what: str) -> Any:
    return typer.Option(metavar="NAME", help=f"{what}: a Hugging Face name, or a folder on the server.")


@dataclass(frozen=True)
class FeatureOptions:
    lexical: Annotated[
        bool,
        typer.Option("--lexical", help="Describe texts by words and characters alone: downloads nothing."),
    ] = False
    text_model: Annotated[str | None, _pretrained("A sentence-transformers model")] = None
    text_prompt: Annotated[str | None, typer.Option(help="Set this before each text for the model.")] = None
    deep: Annotated[
        bool | None,
        typer.Option(
            "--deep/--classic",
            help="Describe images by a neural network too (the default), or without one: downloads nothing.",
        ),
    ] = None
    image_model: Annotated[str | None, _pretrained("A DINOv2 model")] = None

    def features(self) -> Json:
        return given(
            text=self.lexical and "lexical",
            text_model=_located(self.text_model),
            text_prompt=self.text_prompt,
            image={True: "deep", False: "classic", None: None}[self.deep],
            image_model=_located(self.image_model),
        )


@dataclass(frozen=True)
class PoolKind(FeatureOptions):
    task: Annotated[
        TaskKind | None,
        typer.Option(
            help="Classes of whole items, or spans of their texts. Default: spans if the file holds some."
        ),
    ] = None
    multi_label: Annotated[bool, typer.Option("--multi-label", help="An item may have several classes.")] = (
        False
    )
    model: Annotated[
        ModelKind | None, typer.Option(help="The model that suggests labels. Default: auto.")
    ] = None

    def fields(self) -> Json:
        """As the fields of a new pool."""
        return given(
            task=self.task, multi_label=self.multi_label, model=self.model, features=self.features() or None
        )
