"""The tables. Every change here needs a migration. Times are seconds since the epoch, by the database's clock.

An item is known inside its pool by its `row`, a number that is never reused. The pool's task says how a
label is stored.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from service.store.database import Now

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)
Serial = BigInteger().with_variant(Integer, "sqlite")
Json = JSON(none_as_null=True)


def _table(name: str, *parts: Any) -> Table:
    """A table whose first column counts up and never repeats a deleted number."""
    created = Column("created_at", Double, nullable=False, default=Now())
    return Table(name, metadata, *parts, created, sqlite_autoincrement=True)


def _serial(name: str = "id") -> Column:
    return Column(name, Serial, primary_key=True)


def _public_id() -> Column:
    return Column("id", Text, nullable=False, unique=True)


def _needed(name: str, type_: Any, default: Any = None) -> Column:
    return Column(name, type_, nullable=False, default=default)


def _pool(**options: Any) -> Column:
    return Column("pool_id", ForeignKey("pools.id"), **{"nullable": False, **options})


def _workspace() -> Column:
    return Column("workspace_id", ForeignKey("workspaces.id"), nullable=False)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    # SQLite uses a partial index only if the query has its very condition, and there SQLAlchemy writes `flag = 1`.
    as_queried = f"{where} = 1" if where.isidentifier() else where
    return Index(name, *columns, unique=unique, sqlite_where=text(as_queried), postgresql_where=text(where))


def _only(dialect: str, index: Index) -> Index:
    index.info["dialect"] = dialect
    return index.ddl_if(dialect=dialect)


workspaces = _table("workspaces", _serial(), Column("name", Text, nullable=False, unique=True))

keys = _table(
    "keys",
    _serial("number"),
    _public_id(),
    _workspace(),
    _needed("name", Text),
    _needed("role", Text),
    _needed("operator", Boolean),
    _needed("from_settings", Boolean, False),
    _needed("generated", Boolean, False),  # by a host that had no setting, and keeps it in a file
    Column("digest", Text, nullable=False, unique=True),
    Column("revoked_at", Double),
)

# The console's sign-ins. Like a key, a session's token is stored only as its hash.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("key_id", ForeignKey("keys.id"), nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# `service.catalog.pool` says what the columns mean.
pools = _table(
    "pools",
    _serial(),
    _workspace(),
    Column("name", Text),  # null once deleted, until the sweeper has erased what it held
    _needed("task", Text),
    _needed("open_classes", Boolean, True),
    _needed("model", Text),
    _needed("features", Json),
    Column("shape", Json),
    Column("first_file", Json),
    Column("first_digest", Text),
    Column("autopilot", Json),
    Column("projects", Json),
    _needed("resting", Boolean, False),
    _needed("exhausted", Boolean, False),
    _needed("paused", Boolean, False),
    _needed("audited", Boolean, False),
    _needed("held_open", Integer, 0),
    _needed("row_count", BigInteger, 0),
    _needed("item_count", BigInteger, 0),
    _needed("unencoded", BigInteger, 0),
    _needed("revision", BigInteger, 0),
    _needed("sequence", BigInteger, 0),
    UniqueConstraint("workspace_id", "name"),
)

classes = _table(
    "classes",
    _serial(),
    _pool(),
    Column("name", Text),  # null once merged or dropped
    Column("description", Text),
    Column("merged_into", BigInteger),
    _needed("staged", Boolean, False),
    UniqueConstraint("pool_id", "name"),
)

items = Table(
    "items",
    metadata,
    _pool(primary_key=True),
    Column("row", BigInteger, primary_key=True),
    _needed("id", Text),
    _needed("digest", BigInteger),
    Column("text", Text),
    Column("image", Text),
    Column("image_blob", Text),
    Column("cells", Text),
    Column("data", Text),
    UniqueConstraint("pool_id", "id"),
)

segments = _table(
    "segments",
    _serial(),
    _pool(index=True),
    _needed("blob", Text),
    _needed("size", Integer),
    _needed("job_id", Text),
    _needed("background", Boolean, False),
    Column("revision", BigInteger),  # when it became visible; null while staged
    _needed("words", BigInteger, 0),  # that it holds the states of
    _needed("place", BigInteger, 0),  # among those of its revision, which parts may have staged in any order
)

annotators = _table(
    "annotators",
    _serial(),
    _pool(),
    _needed("name", Text),  # empty for the votes that name nobody
    _needed("role", Text),
    Column("accuracy", Double),  # as of the last retrain, as is `agreement`
    Column("agreement", Double),
    UniqueConstraint("pool_id", "name"),
)

# History: rows are added and never changed, except that merging classes rewrites `label`.
votes = _table(
    "votes",
    _serial(),
    _pool(),
    _needed("row", BigInteger),
    _needed("annotator_id", BigInteger),
    _needed("kind", Text),
    Column("label", Text),
    _needed("at", Double),
    _needed("ground_truth", Boolean, False),
    Index(None, "pool_id", "row"),
)

# What the votes on an item come to. Rows outlive their votes, so that workers can follow by `revision`.
labels = Table(
    "labels",
    metadata,
    _pool(primary_key=True),
    Column("row", BigInteger, primary_key=True),
    _needed("state", Text),  # unlabelled, labelled, skipped or deleted
    Column("label", Text),
    _needed("disagreement", Double, 0),
    _needed("reviewed", Boolean, False),
    _needed("revision", BigInteger),
    _needed("replaced", BigInteger, 0),  # the revision at which the item last got new content
    Index(None, "pool_id", "revision"),
    # A row of a PostgreSQL index holds 2.7 kB at most, and a label may be of any length.
    _only("sqlite", Index(None, "pool_id", "state", "label", "disagreement", "row")),
    _only("postgresql", Index(None, "pool_id", "state", "disagreement", "row")),
)

# Of predictions from outside. `service.catalog.sources` says what the parts are.
sources = _table(
    "sources",
    _serial(),
    _pool(),
    _needed("name", Text),
    Column("compared", BigInteger),  # as of the last retrain, as are the next two
    Column("agreed", BigInteger),
    Column("accuracy", Double),
    UniqueConstraint("pool_id", "name"),
)

source_parts = _table(
    "source_parts",
    _serial(),
    _pool(index=True),
    Column("source_id", ForeignKey("sources.id"), nullable=False, index=True),
    _needed("blob", Text),
    _needed("size", BigInteger),
    _needed("class_ids", Json),
    _needed("revision", BigInteger),
)

batches = _table(
    "batches",
    _serial("number"),
    _public_id(),
    _pool(index=True),
    _needed("purpose", Text),
    _needed("status", Text),
    _needed("strategy", Text),
    _needed("seed", BigInteger),
    _needed("notes", Json),
    Column("annotator", Text),  # whom a review was drawn for
    _needed("size", Integer),
    _needed("expires_at", Double),
    Index(None, "status", "expires_at"),
)

batch_items = Table(
    "batch_items",
    metadata,
    Column("batch_id", ForeignKey("batches.id"), primary_key=True),
    Column("rank", BigInteger, primary_key=True),
    _pool(),
    _needed("row", BigInteger),
    _needed("score", Double),
    Column("suggestion", Text),
    Column("confidence", Double),
    Column("ranked", Json),  # the model's likeliest classes, each as its id and its chance
    _needed("leased", Boolean),
    Index(None, "pool_id", "row"),
    _partial("one_lease_an_item", "pool_id", "row", where="leased", unique=True),
)

models = _table(
    "models",
    _serial(),
    _pool(),
    _needed("kind", Text),
    _needed("labels", Integer),
    _needed("class_ids", Json),
    Column("revision", BigInteger),  # the pool's when it was trained, as is `row_count`
    Column("row_count", BigInteger),
    Column("changed", Double),
    Column("rare_changed", Double),
    Column("unfamiliar", Double),
    Column("confidence", Double),
    _needed("details", Json),
    _needed("seconds", Double),
    _needed("milestone", Boolean),
    Column("blob", Text),  # its predictions; only the newest model and milestone of a kind keep them
    Index(None, "pool_id", "kind", "id"),
)
Index(None, models.c.created_at)

audits = _table(
    "audits",
    _serial("number"),
    _public_id(),
    _pool(index=True),
    Column("batch_id", ForeignKey("batches.id"), nullable=False),
    _needed("status", Text),
    _needed("target", Text),
    _needed("promise", Double),
    _needed("class_loss", Double),
    _needed("scope", Text),
    _needed("first_row", BigInteger),  # its risk is spent on the rows from here up to `end_row`
    _needed("end_row", BigInteger),
    _needed("last_class", BigInteger),  # the newest when it was drawn
    _needed("risk", Double),
    _needed("candidates", BigInteger),
    _needed("audit_size", Integer),
    _needed("labels_before", Integer),
    _needed("revision", BigInteger),
    _needed("frozen_blob", Text),
    _needed("plan_blob", Text),
    Column("labels_blob", Text),
    Column("judged_at", BigInteger),  # the revision of its first verdict
    Column("outcome", Json),
    Column("quality", Json),
    Column("answers", Json),  # see `service.loop.audits.answers`, also for `asked`
    Column("asked", Json),
    Column("recheck_id", Text),  # its latest batch of second opinions
    Column("split", Json),  # the classes whose automatic labels have fallen
)

# A sample for a check of recall. `service.loop.recall` says what the columns mean.
recall_checks = _table(
    "recall_checks",
    _serial("number"),
    _pool(index=True),
    Column("batch_id", ForeignKey("batches.id"), nullable=False),
    _needed("class_id", BigInteger),
    _needed("target", Double),
    _needed("since", BigInteger),  # the revision at which its series began
    _needed("frame", BigInteger),
    _needed("drawn", Integer),
    _needed("stake", BigInteger),
    Column("blob", Text),  # the series' arrays; only a pool's newest check keeps them
)

jobs = _table(
    "jobs",
    _serial("number"),
    _public_id(),
    _pool(),
    _needed("workspace_id", BigInteger),
    _needed("kind", Text),
    _needed("queue", Text),
    _needed("lane", Text),  # a pool's jobs of one lane run one at a time, by `position`
    _needed("position", BigInteger),
    _needed("status", Text),
    _needed("params", Json),
    Column("checkpoint", Json),  # what one attempt leaves for the next
    Column("blob", Text),
    _needed("attempt", Integer, 0),
    _needed("excused", Integer, 0),  # attempts that do not count towards the cap
    _needed("run_at", Double),
    _needed("queued_at", Double, Now()),  # when `run_at` was set
    Column("claimed_until", Double),
    _needed("progress", Double, 0),
    Column("stage", Text),
    Column("result", Json),
    Column("batch_id", Text),
    Column("error", Json),
    Column("request_id", Text),
    Column("started_at", Double),
    Column("ended_at", Double),
    Index(None, "status", "queue"),
    Index(None, "pool_id", "status", "position"),
    Index(None, "pool_id", "started_at"),
    Index(None, "workspace_id", "queue", "started_at"),
    Index(None, "ended_at"),
    _partial("one_running_a_lane", "pool_id", "lane", where="status = 'running'", unique=True),
)

# What running jobs offer to other workers. `service.queue.parts` says what the columns mean.
parts = _table(
    "parts",
    _serial("number"),
    _pool(),
    Column("job_id", Text, nullable=False, index=True),
    _needed("job_attempt", Integer),
    _needed("queue", Text),
    _needed("kind", Text),
    _needed("blob", Text),
    _needed("place", Integer),
    _needed("attempt", Integer, 0),
    Column("claimed_until", Double),
    Column("result", Json),
)

destinations = _table(
    "destinations",
    _serial("number"),
    _public_id(),
    _workspace(),
    _pool(nullable=True, index=True),
    _needed("kind", Text),
    _needed("url", Text),
    Column("url_rest", Text),  # the end of a webhook's URL, which may hold a token; sealed, like the secrets
    _needed("approved", Boolean),
    Column("events", Json),
    _needed("secret", Text),
    Column("old_secret", Text),
    Column("old_secret_until", Double),
    _needed("enabled", Boolean, True),
    Column("problem", Text),
    # The rest is for annotation tools.
    Column("token", Text),
    Column("target", Text, unique=True),  # the project's address, so that two pools cannot fight over it
    Column("options", Json),
    Column("details", Json),  # what users are told about the connection
    Column("state", Json),  # what one sync leaves for the next
    Column("sync_at", Double, index=True),
    Column("synced_at", Double),
    Column("claimed_until", Double),
    _needed("attempt", Integer, 0),
    _needed("failures", Integer, 0),
    _needed("disconnecting", Boolean, False),
)

# An annotation tool's tasks, as last seen.
tasks = Table(
    "tasks",
    metadata,
    Column("destination", ForeignKey("destinations.number", ondelete="CASCADE"), primary_key=True),
    Column("id", Text, primary_key=True),
    _pool(index=True),
    Column("item", Text),  # the item's id, which the pool may not have yet
    Column("batch", Text),  # the batch for which we made the task
    _needed("done", Boolean),
    _needed("answers", Json),
    Column("left_out", Text),  # why it has no item
    Index(None, "destination", "item"),
)

deliveries = _table(
    "deliveries",
    _serial("number"),
    _public_id(),
    _pool(index=True),
    Column("destination_id", ForeignKey("destinations.id", ondelete="CASCADE"), nullable=False),
    _needed("type", Text),
    _needed("sequence", BigInteger),
    _needed("data", Json),
    Column("batch_id", Text),
    _needed("status", Text),
    _needed("attempt", Integer, 0),
    _needed("failures", Integer, 0),  # since it was made or last replayed
    _needed("log", Json),
    _needed("next_attempt_at", Double),  # while sending: the end of the sender's claim
    Column("request_id", Text),
    Index(None, "status", "next_attempt_at"),
    Index(None, "destination_id", "status"),
)

# Every folder of files is registered before it is written, so that nothing can leak.
blobs = Table(
    "blobs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("pool_id", BigInteger, nullable=False, index=True),
    Column("delete_after", Double, index=True),  # null while in use
    Column("content", LargeBinary),  # of a small one, which has no folder
)

caches = Table(
    "caches", metadata, _pool(primary_key=True), Column("name", Text, primary_key=True), _needed("blob", Text)
)

replies = Table(
    "replies",
    metadata,
    Column("key", Text, primary_key=True),
    _needed("fingerprint", Text),
    _needed("sealed", LargeBinary),
    Column("created_at", Double, nullable=False, default=Now(), index=True),
)

heartbeats = Table(
    "heartbeats",
    metadata,
    Column("name", Text, primary_key=True),
    _needed("queue", Text),
    Column("space", Text),  # within which the process id in its name has a meaning
    _needed("started_at", Double, Now()),
    _needed("seen_at", Double),
)

# First uploads that failed, and whose pools were then deleted with their jobs.
false_starts = _table(
    "false_starts",
    _serial(),
    _workspace(),
    _needed("pool", Text),
    Column("file", Text),
    _needed("detail", Text),
)

# Counts behind the metrics. Rows are only added, so writers never wait for each other; the sweeper merges them.
tallies = Table(
    "tallies",
    metadata,
    _serial(),
    Column("workspace_id", ForeignKey("workspaces.id")),  # null for requests without a key
    _needed("name", Text),
    _needed("kind", Text),
    _needed("outcome", Text),
    _needed("bucket", Integer),
    _needed("count", BigInteger),
    _needed("seconds", Double),
)
