"""Items, labels and predictions, in whichever form the caller has them, each sent in the way that suits it."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel, RootModel

from nextbatch.client import arrays, frames, local_images, records, uploads
from nextbatch.client.connection import Connection, encoded, given
from nextbatch.client.errors import BadArgument
from nextbatch.client.jobs import Started
from nextbatch.client.uploads import Source
from nextbatch.schemas.base import MOST_VALUES, values_in
from nextbatch.schemas.items import LabelsStored, NewItem, NewItems, NewLabel
from nextbatch.schemas.jobs import Job
from nextbatch.schemas.predictions import NewPrediction, NewPredictions
from nextbatch.schemas.results import ItemsStored, Suggestions


class ArrayOrFrame(Protocol):
    @property
    def shape(self) -> Any: ...


File = str | PathLike[str] | Source
Label = str | int | Iterable[str | int] | Iterable[Mapping[str, Any]]
Items = File | ArrayOrFrame | Mapping[str, ArrayOrFrame] | Iterable[Mapping[str, Any] | NewItem | str]
Labels = File | ArrayOrFrame | Mapping[Any, Label] | Iterable[Mapping[str, Any] | NewLabel]
Classes = Sequence[str | Mapping[str, str | None]] | Mapping[str, str | None]
Predictions = File | ArrayOrFrame | Mapping[Any, Label] | Iterable[Mapping[str, Any] | NewPrediction]

LARGEST_BODY = 32 * 2**20
"""More bytes of items go as a file, which the server streams. A JSON body it must hold whole."""


def _as_file(http: Connection, data: Any, options: Mapping[str, Any]) -> Source | None:
    """None if the data is neither a file, a folder nor a frame."""
    if frames.is_frame(data):
        return _of_frame(data, options)
    if isinstance(data, str | PathLike):
        return uploads.source_of(Path(data).expanduser(), http.watcher.note)
    return data if isinstance(data, Source) else None


def _of_frame(frame: Any, options: Mapping[str, Any]) -> Source:
    """A temporary file, which lasts as long as the source."""
    folder = tempfile.mkdtemp(prefix="nextbatch-")
    try:
        source = uploads.source_of(frames.save(frame, Path(folder), options.get("id_column")), print)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(source, shutil.rmtree, folder, ignore_errors=True)
    return source


def _send_file(
    http: Connection,
    path: str,
    source: Source,
    options: Mapping[str, Any],
    image_folder: str | PathLike[str] | None,
) -> Started[Any]:
    """A table that turns out to name image files is sent again, with them."""

    def finish(stored: ItemsStored | Suggestions) -> Any:
        if not (stored.file and stored.file.image_paths):
            return stored
        named = Path(image_folder).expanduser() if image_folder else None
        folders = filter(None, (named, source.path and source.path.parent, Path.cwd()))
        both = local_images.with_images(
            source, stored.file.image_paths, folders, bool(options.get("skip_broken"))
        )
        return uploads.send(http, path, both, {**options, "table": source.name})

    return Started(http, uploads.send(http, path, source, {**options, "list_images": True}), finish)


def _entry(entry: Any, what: str) -> dict[str, Any]:
    if isinstance(entry, BaseModel):
        return entry.model_dump(exclude_unset=True)
    if not isinstance(entry, Mapping):
        raise BadArgument(f"Each of the {what} must be a dict, and one is a {type(entry).__name__}.")
    return dict(entry)


def _as_rows(
    http: Connection,
    path: str,
    field: str,
    rows: list[dict[str, Any]],
    options: Mapping[str, Any],
    form: type[BaseModel],
) -> Job:
    """As a JSON body of this `form`, unless it would be large, or an option is one that only files have."""
    if options.keys() <= form.model_fields.keys():
        body = encoded({field: rows, **options})
        if len(body) <= LARGEST_BODY and values_in(body) <= MOST_VALUES:
            return http.call("POST", path, Job, data=body)
    lines = b"\n".join(map(encoded, rows))
    return uploads.send(http, path, Source(f"{field}.jsonl", lambda: iter([lines]), len(lines)), options)


def _by_id(labels: Any, what: str) -> list[dict[str, Any]]:
    if hasattr(labels, "items"):  # a dict, or a pandas Series
        return [{"id": item_id, "label": label} for item_id, label in labels.items()]
    return [_entry(entry, what) for entry in labels]


def send_items(
    http: Connection, path: str, items: Any, ids: Any, labels: Any, options: dict[str, Any]
) -> Started[Any]:
    image_folder = options.pop("image_folder", None)
    if ids is None and labels is None:
        items = frames.of_column(items)
    views = isinstance(items, Mapping) and items and all(map(arrays.is_array, items.values()))
    if views or arrays.is_sparse(items) or (arrays.is_array(items) and not frames.is_frame(items)):
        return Started(http, uploads.send(http, path, arrays.source_of(items, ids, labels), options))
    if ids is not None or labels is not None:
        raise BadArgument("`ids` and `labels` go with arrays. Other items carry their own `id` and `label`.")
    if isinstance(items, Mapping):
        raise BadArgument(
            "Give a list of items, even of one. A dict is taken only as arrays by the names of views."
        )
    if source := _as_file(http, items, options):
        return _send_file(http, path, source, options, image_folder)
    rows = [{"text": item} if isinstance(item, str) else _entry(item, "items") for item in items]
    return Started(http, _as_rows(http, path, "items", rows, options, NewItems))


def _send_label_file(http: Connection, path: str, source: Source, options: Mapping[str, Any]) -> LabelsStored:
    """A sheet or an export of ours is noted as sent, so that the next may take its place."""
    file = source.path
    record = records.of(file) if file else None
    if file and record:
        record = replace(record, sent=records.digest(file))  # now, as it may be edited during the job
    answer = Started[LabelsStored](http, uploads.send(http, path, source, options)).result_or_cancel()
    if file and record and answer.stored + answer.unchanged and not options.get("dry_run"):
        records.remember(file, record)
    return answer


def send_labels(http: Connection, path: str, labels: Any, options: Mapping[str, Any]) -> LabelsStored:
    if source := _as_file(http, labels, options):
        return _send_label_file(http, path, source, options)
    for name in options.keys() - {"annotator", "dry_run"}:
        raise BadArgument(f"{name}: only a file or a frame is read with it.", field=name)
    whose = given(annotator=options.get("annotator"))
    votes = [vote | whose if vote.get("annotator") is None else vote for vote in _by_id(labels, "votes")]
    body = given(labels=votes, dry_run=options.get("dry_run"))
    answer = http.call("POST", path, RootModel[LabelsStored | Job], body=body).root
    return Started[LabelsStored](http, answer).result_or_cancel() if isinstance(answer, Job) else answer


def send_predictions(
    http: Connection, path: str, predictions: Any, options: Mapping[str, Any]
) -> Started[Any]:
    if "source" not in options and not isinstance(predictions, str | PathLike):
        raise BadArgument("source: name who made them.", field="source")
    if source := _as_file(http, predictions, options):
        return Started(http, uploads.send(http, path, source, options))
    rows = _by_id(predictions, "predictions")
    return Started(http, _as_rows(http, path, "predictions", rows, options, NewPredictions))


def listed(classes: Any) -> Any:
    """Classes as the API takes them, also from descriptions by name."""
    if isinstance(classes, Mapping):
        return [{"name": name, "description": description} for name, description in classes.items()]
    return classes
