"""The calls on one pool."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from nextbatch.client import exports, sending
from nextbatch.client.asking import Asked, Asking
from nextbatch.client.batches import with_content
from nextbatch.client.connection import Connection, given, route
from nextbatch.client.jobs import UNFINISHED, Started, job_call
from nextbatch.client.llm import Endpoint
from nextbatch.schemas.audits import AutoLabelRun, Progress
from nextbatch.schemas.batches import Batch, BatchStatus, BatchSummary
from nextbatch.schemas.destinations import Destination, DestinationWithSecret, EventType, Mode
from nextbatch.schemas.items import ExportedItem, Item, ItemDetail, LabelsStored
from nextbatch.schemas.jobs import Job, JobStatus
from nextbatch.schemas.names import ExportFormat, ExportPart, LabelSource, ModelKind, Strategy
from nextbatch.schemas.pools import Annotator, Autopilot, ClassCount, FeatureChoice, Model
from nextbatch.schemas.pools import Pool as PoolInfo
from nextbatch.schemas.predictions import Source
from nextbatch.schemas.recall import RecallCheck
from nextbatch.schemas.results import ItemsStored, Matches, PredictionsStored, Suggestions

Id = str | int
"""An item's id. An integer is taken as its digits."""


class PoolChanges(TypedDict, total=False):
    classes: sending.Classes | None
    model: ModelKind
    features: FeatureChoice | Mapping[str, str]
    autopilot: Autopilot | Mapping[str, Any] | None
    paused: bool


class Image(NamedTuple):
    media_type: str
    content: bytes


def _ids(ids: Id | Iterable[Id]) -> list[Id]:
    """One id is not a list of its characters."""
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


class Pool:
    """A pool on the server, by its name. It keeps nothing else, so it never goes stale."""

    def __init__(self, http: Connection, name: str) -> None:
        self._http, self._path, self.name = http, partial(route, "pools", name), name

    def __repr__(self) -> str:
        return f"<Pool {self.name!r} at {self._http.url}>"

    def _post(self, step: str, **fields: Any) -> Job:
        return self._http.call("POST", self._path(step), Job, body=given(**fields))

    def _draw(self, step: str, **fields: Any) -> Started[Batch]:
        return Started(self._http, self._post(step, **fields), partial(with_content, self._http))

    def info(self) -> PoolInfo:
        """Its counts, views, classes, settings and current model."""
        return self._http.get(self._path(), PoolInfo)

    def update(self, **changes: Unpack[PoolChanges]) -> PoolInfo:
        """Change what is named. `classes=None` opens the classes, and `autopilot=None` turns autopilot off."""
        if "classes" in changes:
            changes["classes"] = sending.listed(changes["classes"])
        return self._http.call("PATCH", self._path(), PoolInfo, body=changes)

    def delete(self) -> None:
        """Delete the pool, with all its items, labels and destinations."""
        self._http.delete(self._path())

    # Items

    @job_call
    def add(
        self,
        items: sending.Items,
        *,
        ids: Iterable[Any] | None = None,
        labels: Iterable[Any] | None = None,
        image_folder: str | PathLike[str] | None = None,
        **options: Any,
    ) -> Started[ItemsStored]:
        """Add items, all or none: dicts, texts, a file, a folder of images or texts, a data frame, or arrays.

        `ids` and `labels` go with an array, or with a dict of arrays by the names of their views.
        `options` are those of a file, such as `replace=True` or `text_column="body"`; `dry_run=True` stores nothing.
        `image_folder` holds the images that a table names, if they are not beside it or in the current folder.
        """
        options = given(image_folder=image_folder, **options)
        return sending.send_items(self._http, self._path("items"), items, ids, labels, options)

    def items(
        self,
        state: Literal["unlabelled", "labelled", "auto", "skipped", "disputed"] | None = None,
        *,
        label: str | None = None,
        q: str | None = None,
    ) -> Iterator[Item]:
        """The items with their labels, in the order added. `label` is a class; `q` holds words of the id or text."""
        return self._http.each(self._path("items"), Item, state=state, label=label, q=q)

    def item(self, id: Id) -> ItemDetail:
        """An item, with its history of votes."""
        return self._http.get(self._path("items", id), ItemDetail)

    def image(self, id: Id, *, viewable: bool = False) -> Image:
        """An item's uploaded or inline image, as it was sent or in a form that every browser shows."""
        path = self._path("images", id)
        return self._http.receive(
            "GET",
            path,
            lambda reply: Image(reply.headers["Content-Type"], reply.content),
            params={"viewable": viewable},
        )

    def delete_item(self, id: Id) -> None:
        """Delete an item and its votes."""
        self._http.delete(self._path("items", id))

    # Labels

    def label(self, labels: sending.Labels, *, annotator: Id | None = None, **options: Any) -> LabelsStored:
        """Store votes, all or none: labels by id, dicts shaped like the API's votes, a file or a data frame.

        `annotator` is for the votes that name none. `options` are those of a file, or `dry_run=True`.
        """
        options = given(annotator=annotator, **options)
        return sending.send_labels(self._http, self._path("labels"), labels, options)

    def skip(self, ids: Id | Iterable[Id], *, annotator: Id | None = None) -> LabelsStored:
        """Keep items out of batches and training."""
        return self.label([{"id": one, "skipped": True} for one in _ids(ids)], annotator=annotator)

    def withdraw(self, ids: Id | Iterable[Id], *, annotator: Id | None = None) -> LabelsStored:
        """Take back one annotator's votes or skips."""
        return self.label([{"id": one, "withdrawn": True} for one in _ids(ids)], annotator=annotator)

    def clear_label(self, id: Id) -> None:
        """Take back everyone's votes and skips on an item. They stay in its history."""
        # Sent once: a second try could take back votes that came after the first.
        self._http.receive("DELETE", self._path("labels", id), lambda reply: None, retry=False)

    def labels(self) -> Iterator[Item]:
        """The items that people have labelled."""
        return self._http.each(self._path("labels"), Item)

    def classes(self) -> Iterator[ClassCount]:
        """The classes, with their descriptions and the number of items that people gave each."""
        return self._http.each(self._path("classes"), ClassCount)

    def annotators(self) -> Iterator[Annotator]:
        """Who has labelled, with their estimated accuracy and their agreement as of the last retrain."""
        return self._http.each(self._path("annotators"), Annotator)

    def rename_class(self, old: str, new: str) -> PoolInfo:
        """If a class is called `new` already, the two become one for good."""
        return self._http.call("PATCH", self._path("classes", old), PoolInfo, body={"name": new})

    def describe_class(self, name: str, description: str | None) -> PoolInfo:
        """Say what belongs in a class. In a pool of texts the model learns from it, and `ask` tells the LLM."""
        body = {"description": description}
        return self._http.call("PATCH", self._path("classes", name), PoolInfo, body=body)

    # Predictions and suggestions

    @job_call
    def add_predictions(
        self, predictions: sending.Predictions, *, source: str | None = None, **options: Any
    ) -> Started[PredictionsStored]:
        """Store what another model says, all or none: labels by id, dicts shaped like the API's, a file or a frame.

        `options` are `replace`, `skip_unknown`, `dry_run` and those of a file, whose name is the default `source`.
        """
        options = given(source=source, **options)
        return sending.send_predictions(self._http, self._path("predictions"), predictions, options)

    def sources(self) -> Iterator[Source]:
        """The sources of predictions, with their estimated accuracy as of the last retrain."""
        return self._http.each(self._path("predictions"), Source)

    def delete_source(self, name: str) -> None:
        self._http.delete(self._path("predictions", name))

    @job_call
    def shortlist(self, source: str, size: int) -> Started[Matches]:
        """The items that are most worth asking this source about. It leases nothing."""
        return Started(self._http, self._post("shortlists", source=source, size=size))

    def ask(
        self,
        endpoint: str,
        model: str,
        *,
        budget: int,
        source: str | None = None,
        key: str | None = None,
        instructions: str | None = None,
        examples: int = 20,
        parallel: int = 4,
        rate: float | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> Asked:
        """Ask an OpenAI-compatible API, from this process, until the source has answered for `budget` items.

        `key` is by default OPENAI_API_KEY. `rate` is in calls a minute, and `extra` holds more fields for each.
        """
        key = os.environ.get("OPENAI_API_KEY") if key is None else key
        fields = {"model": model, **(extra or {})}
        with closing(Endpoint(endpoint, key, fields, rate, self._http.watcher.note)) as llm:
            asking = Asking(self._http, self, llm, source or model, instructions, examples)
            return asking.run(budget, parallel)

    @job_call
    def suggest(
        self, items: sending.Items, *, ids: Iterable[Any] | None = None, **options: Any
    ) -> Started[Suggestions]:
        """The model's labels for items in any form that `add` takes, in their order. The pool does not change."""
        return sending.send_items(self._http, self._path("suggestions"), items, ids, None, given(**options))

    # Batches

    @job_call
    def next(
        self,
        size: int,
        *,
        strategy: Strategy | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        expires_in: float | None = None,
        annotator: str | None = None,
    ) -> Started[Batch]:
        """Pick the items to label next, and lease them for `expires_in` seconds. An exhausted pool gives none."""
        picking = {"strategy": strategy, "seed": seed, "options": options, "annotator": annotator}
        return self._draw("batches", size=size, expires_in=expires_in, **picking)

    def batches(self, status: BatchStatus | None = None) -> Iterator[BatchSummary]:
        """Newest first."""
        return self._http.each(self._path("batches"), BatchSummary, status=status)

    @job_call
    def search(
        self, positive: Id | Iterable[Id], negative: Id | Iterable[Id] = (), *, size: int = 20
    ) -> Started[Matches]:
        """Find more items like the positive ones. It leases nothing."""
        job = self._post("searches", positive=_ids(positive), negative=_ids(negative), size=size)
        return Started(self._http, job)

    @job_call
    def check_recall(
        self,
        name: Id,
        *,
        target: float | None = None,
        size: int | None = None,
        expires_in: float | None = None,
    ) -> Started[Batch]:
        """Draw the next sample that tests how much of the class has been found. It is empty once the target is met."""
        return self._draw("recall-checks", **{"class": name}, target=target, size=size, expires_in=expires_in)

    def recall_checks(self) -> Iterator[RecallCheck]:
        """What the check of each class proves, by the labels as they are now."""
        return self._http.each(self._path("recall-checks"), RecallCheck)

    # Models and finishing

    @job_call
    def train(self, kind: ModelKind | None = None) -> Started[Model]:
        """Retrain now. New labels also set this off by themselves."""
        return Started(self._http, self._post("models", kind=kind))

    def models(self) -> Iterator[Model]:
        """Newest first."""
        return self._http.each(self._path("models"), Model)

    def progress(self) -> Progress:
        """How the model has settled, and advice on when to stop."""
        return self._http.get(self._path("progress"), Progress)

    @job_call
    def auto_label(
        self,
        *,
        precision: float | None = None,
        accuracy: float | None = None,
        class_loss: float | None = None,
        scope: Literal["new", "all"] | None = None,
        audit_size: int | None = None,
        seed: int | None = None,
        expires_in: float | None = None,
    ) -> Started[Batch]:
        """Draw an audit batch. Its last label sets off the auto-labelling."""
        promise = {"precision": precision, "accuracy": accuracy, "class_loss": class_loss, "scope": scope}
        return self._draw("auto-labels", **promise, audit_size=audit_size, seed=seed, expires_in=expires_in)

    def auto_label_runs(self) -> Iterator[AutoLabelRun]:
        """Newest first."""
        return self._http.each(self._path("auto-labels"), AutoLabelRun)

    def auto_label_run(self, id: str) -> AutoLabelRun:
        return self._http.get(self._path("auto-labels", id), AutoLabelRun)

    def second_opinions(self, run: str, *, expires_in: float | None = None) -> Batch:
        """A blind batch on an audit's doubtful and missing answers. Its last label sets off a new verdict."""
        path = self._path("auto-labels", run, "second-opinions")
        batch = self._http.call("POST", path, Batch, body=given(expires_in=expires_in))
        return with_content(self._http, batch)

    def undo_auto_labels(self, run: str) -> None:
        """Take back a run's automatic labels. People's labels stay."""
        self._http.delete(self._path("auto-labels", run))

    # Export

    def catch_up(self, model: ModelKind | None = None) -> None:
        """Wait for uploads, encoding, an audit's verdict and a model of this kind that has seen every label."""
        exports.catch_up(self._http, self, model)

    def export(
        self,
        *,
        include: Iterable[ExportPart] = (),
        source: Iterable[LabelSource] = (),
        model: ModelKind | None = None,
        wait: bool = True,
    ) -> Iterator[ExportedItem]:
        """Every item's label, or those from a `source`, in the order added. With `wait`, it does `catch_up` first."""
        if wait:
            self.catch_up(model)
        return exports.rows(self._http, self, exports.query(model, include, source))

    def export_to(
        self,
        target: str | PathLike[str] | Callable[[bytes], object],
        *,
        format: ExportFormat | None = None,
        include: Iterable[ExportPart] = (),
        source: Iterable[LabelSource] = (),
        model: ModelKind | None = None,
        wait: bool = True,
        force: bool = False,
    ) -> Path | None:
        """Write the export to a path, whole or not at all, or hand its bytes to a function as they come.

        The format follows a path's suffix, and is otherwise JSON Lines. Without `force`, only an export that nobody
        has changed is overwritten. One that may hold corrections is renamed, and its new path returned; one whose
        corrections have not been sent, or any other file, raises Conflict.
        """
        if not callable(target):
            format = exports.check(target := Path(target).expanduser(), format, force)
        if wait:
            self.catch_up(model)
        query = exports.query(model, include, source) | {"format": format}
        if callable(target):
            exports.stream(self._http, self, query, target)
            return None
        return exports.save(self._http, self, query, Path(target), force)

    # Destinations and jobs

    def add_webhook(
        self, url: str, *, events: Sequence[EventType] | None = None, allow_private: bool = False
    ) -> DestinationWithSecret:
        """Send this pool's events to `url`. Keep the `secret`: it is shown once."""
        body = given(url=url, events=events, allow_private=allow_private)
        return self._http.call("POST", self._path("destinations"), DestinationWithSecret, body=body)

    def connect(
        self,
        kind: Literal["label-studio", "argilla"],
        url: str,
        token: str,
        *,
        mode: Mode | None = None,
        allow_private: bool = False,
        **options: Any,
    ) -> Destination:
        """Connect an annotation tool. `options` are the tool's own, such as `project` or `dataset`."""
        body = given(kind=kind, url=url, token=token, mode=mode, allow_private=allow_private, **options)
        return self._http.call("POST", self._path("destinations"), DestinationWithSecret, body=body)

    def destinations(self) -> Iterator[Destination]:
        """The pool's own webhooks and tool."""
        return self._http.each(self._path("destinations"), Destination)

    def jobs(self, *, status: JobStatus | None = None, kind: str | None = None) -> Iterator[Job]:
        """Newest first."""
        workspace = self.info().workspace  # an operator's list holds the jobs of the pool's namesakes too
        listed = self._http.each(route("jobs"), Job, limit=50, pool=self.name, status=status, kind=kind)
        return (job for job in listed if job.workspace == workspace)

    def unfinished_jobs(self) -> list[Job]:
        # Queued jobs are asked for first, so that one that starts meanwhile is not missed.
        return list({job.id: job for status in UNFINISHED for job in self.jobs(status=status)}.values())
