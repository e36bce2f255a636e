"""Give pools a task, annotators a table, jobs a checkpoint, and stored problems a code."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

from service.base.addresses import split_off_token

revision = "0002"
down_revision = "0001"

CODES = {404: "not_found", 409: "wrong_state", 413: "too_large", 422: "invalid", 502: "unreachable"}
CODES |= {503: "unavailable", 504: "deadline_passed", 507: "disk_full"}


def _add_required(table: str, name: str, type_: Any, filler: str) -> None:
    """SQLite can add a required column only with a default, and cannot drop that without copying the table."""
    op.add_column(table, sa.Column(name, type_, nullable=False, server_default=filler))
    if op.get_bind().dialect.name != "sqlite":
        op.alter_column(table, name, server_default=None)


def _rewrite(
    name: str, where: str, change: Callable[[Any], dict[str, Any]], *json_columns: str, **others: Any
) -> None:
    """Pass the table's rows through `change`, a page at a time."""
    types = dict.fromkeys(json_columns, sa.JSON(none_as_null=True)) | others
    table = sa.table(name, sa.column("number"), *(sa.column(*pair) for pair in types.items()))
    page, db, after = (
        sa.select(table).where(sa.text(where)).order_by(table.c.number).limit(1000),
        op.get_bind(),
        0,
    )
    while rows := db.execute(page.where(table.c.number > after)).all():
        for row in rows:
            if changed := {key: value for key, value in change(row).items() if value != getattr(row, key)}:
                db.execute(table.update().where(table.c.number == row.number).values(changed))
        after = rows[-1].number


def _with_code(problem: dict[str, Any] | None) -> dict[str, Any] | None:
    return problem and problem | {"code": CODES.get(problem["status"], "internal"), "field": None}


def _job(job: Any) -> dict[str, Any]:
    params = dict(job.params)
    checkpoint = {name: params.pop(name) for name in ("models", "images") if name in params}
    checkpoint |= dict(zip(("done", "stored"), params.pop("committed", ()), strict=False))
    excused = params.pop("earlier_attempts", 0)
    return {
        "params": params,
        "checkpoint": checkpoint or None,
        "excused": excused,
        "error": _with_code(job.error),
    }


def _webhook(hook: Any) -> dict[str, Any]:
    """The host that starts next seals the rest, along with the secrets."""
    url, rest = split_off_token(hook.url)
    return {"url": url, "url_rest": rest} if rest else {}


def _studio(tool: Any) -> dict[str, Any]:
    return {"details": tool.details | {"question": tool.details["control"]}}


def _annotators() -> None:
    op.create_table(
        "annotators",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("pool_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("accuracy", sa.Double(), nullable=True),
        sa.Column("agreement", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["pools.id"], name=op.f("fk_annotators_pool_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_annotators")),
        sa.UniqueConstraint("pool_id", "name", name=op.f("uq_annotators_pool_id_name")),
        sqlite_autoincrement=True,
    )
    op.execute(
        sa.text(
            """
            INSERT INTO annotators (pool_id, name, role, created_at)
            SELECT pool_id, annotator,
                CASE WHEN annotator = :unreadable THEN 'unreadable'
                    WHEN annotator LIKE :studio OR annotator LIKE :argilla THEN 'no-task'
                    ELSE 'person' END,
                min(created_at)
            FROM votes GROUP BY pool_id, annotator ORDER BY min(id)
            """
        ).bindparams(
            unreadable="nextbatch: unreadable image",
            studio="label-studio:%:no task",
            argilla="argilla:%:no task",
        )
    )
    _add_required("votes", "annotator_id", sa.BigInteger(), "0")
    op.execute(
        "UPDATE votes SET annotator_id = "
        "(SELECT id FROM annotators WHERE pool_id = votes.pool_id AND name = votes.annotator)"
    )
    op.drop_column("votes", "annotator")


def _run(run: Any) -> dict[str, Any]:
    """Advice on an audit that was not wholly answered took the gaps for the model's errors, so it goes."""
    outcome = dict(run.outcome)
    outcome["most_wrong"] = (
        round((1 - outcome["bound"]) * outcome["labelled"]) if outcome["labelled"] else None
    )
    return {"outcome": outcome if outcome["accuracy"] else outcome | {"advice": None}}


def _verdict(job: Any) -> dict[str, Any]:
    said = {"target": "precision", "promise": job.result["precision"], "class_loss": 1, "scope": "all"}
    return {"result": job.result | said | {"standing": job.result["labelled"] or 0}}


def _audits() -> None:
    """A run is taken to have spent its risk on every item that its pool has now."""
    _add_required("pools", "audited", sa.Boolean(), "0")
    op.execute("UPDATE pools SET audited = (id IN (SELECT pool_id FROM audits WHERE status != 'auditing'))")
    op.alter_column("audits", "precision", new_column_name="promise")
    _add_required("audits", "target", sa.Text(), "precision")
    _add_required("audits", "class_loss", sa.Double(), "1")
    op.execute("UPDATE audits SET class_loss = 0.1 WHERE status != 'applied' AND status != 'undone'")
    _add_required("audits", "scope", sa.Text(), "all")
    for name in ("first_row", "end_row", "last_class"):
        _add_required("audits", name, sa.BigInteger(), "0")
    op.execute(
        "UPDATE audits SET end_row = (SELECT row_count FROM pools WHERE id = audits.pool_id), last_class = "
        "(SELECT coalesce(max(id), 0) FROM classes WHERE pool_id = audits.pool_id AND created_at <= audits.created_at)"
    )
    op.add_column("audits", sa.Column("judged_at", sa.BigInteger(), nullable=True))
    op.add_column("audits", sa.Column("recheck_id", sa.Text(), nullable=True))
    for name in ("quality", "answers", "asked", "split"):
        op.add_column("audits", sa.Column(name, sa.JSON(none_as_null=True), nullable=True))
    _rewrite("audits", "outcome IS NOT NULL", _run, "outcome")
    _rewrite("jobs", "kind = 'certify' AND result IS NOT NULL", _verdict, "result")
    for name in ("revision", "row_count"):
        op.add_column("models", sa.Column(name, sa.BigInteger(), nullable=True))
    for name in ("rare_changed", "unfamiliar"):
        op.add_column("models", sa.Column(name, sa.Double(), nullable=True))


def _recall_checks() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "recall_checks",
        sa.Column("number", serial, nullable=False),
        sa.Column("pool_id", serial, nullable=False),
        sa.Column("batch_id", sa.Text(), nullable=False),
        sa.Column("class_id", sa.BigInteger(), nullable=False),
        sa.Column("target", sa.Double(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("frame", sa.BigInteger(), nullable=False),
        sa.Column("drawn", sa.Integer(), nullable=False),
        sa.Column("stake", sa.BigInteger(), nullable=False),
        sa.Column("blob", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("fk_recall_checks_batch_id")),
        sa.ForeignKeyConstraint(["pool_id"], ["pools.id"], name=op.f("fk_recall_checks_pool_id")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_recall_checks")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_recall_checks_pool_id"), "recall_checks", ["pool_id"])


def _false_starts() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "false_starts",
        sa.Column("id", serial, nullable=False),
        sa.Column("workspace_id", serial, nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name=op.f("fk_false_starts_workspace_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_false_starts")),
        sqlite_autoincrement=True,
    )


def _parts() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "parts",
        sa.Column("number", serial, nullable=False),
        sa.Column("pool_id", serial, nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("job_attempt", sa.Integer(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("claimed_until", sa.Double(), nullable=True),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["pools.id"], name=op.f("fk_parts_pool_id")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_parts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_parts_job_id"), "parts", ["job_id"])
    _add_required("segments", "words", sa.BigInteger(), "0")
    _add_required("segments", "place", sa.BigInteger(), "0")


def _turns() -> None:
    _add_required("jobs", "workspace_id", sa.BigInteger(), "0")
    op.execute("UPDATE jobs SET workspace_id = (SELECT workspace_id FROM pools WHERE id = jobs.pool_id)")
    op.create_index(
        op.f("ix_jobs_workspace_id_queue_started_at"), "jobs", ["workspace_id", "queue", "started_at"]
    )


def _knowledge() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("classes", sa.Column("description", sa.Text(), nullable=True))
    op.add_column("batch_items", sa.Column("ranked", sa.JSON(none_as_null=True), nullable=True))
    op.create_table(
        "sources",
        sa.Column("id", serial, nullable=False),
        sa.Column("pool_id", serial, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("compared", sa.BigInteger(), nullable=True),
        sa.Column("agreed", sa.BigInteger(), nullable=True),
        sa.Column("accuracy", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["pools.id"], name=op.f("fk_sources_pool_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sources")),
        sa.UniqueConstraint("pool_id", "name", name=op.f("uq_sources_pool_id_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "source_parts",
        sa.Column("id", serial, nullable=False),
        sa.Column("pool_id", serial, nullable=False),
        sa.Column("source_id", serial, nullable=False),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("class_ids", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["pool_id"], ["pools.id"], name=op.f("fk_source_parts_pool_id")),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_source_parts_source_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_source_parts")),
        sqlite_autoincrement=True,
    )
    for column in ("pool_id", "source_id"):
        op.create_index(op.f(f"ix_source_parts_{column}"), "source_parts", [column])


def _long_labels() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.drop_index(op.f("ix_labels_pool_id_state_label_disagreement_row"), "labels")
        columns = ["pool_id", "state", "disagreement", "row"]
        op.create_index(op.f("ix_labels_pool_id_state_disagreement_row"), "labels", columns)


def upgrade() -> None:
    _add_required("pools", "task", sa.Text(), "single-label")
    op.execute("UPDATE pools SET task = 'multi-label' WHERE multi_label")
    op.drop_column("pools", "multi_label")
    _add_required("pools", "held_open", sa.Integer(), "0")
    op.add_column("pools", sa.Column("projects", sa.JSON(none_as_null=True), nullable=True))
    _add_required("keys", "generated", sa.Boolean(), "0")
    with op.batch_alter_table("tallies") as tallies:
        tallies.alter_column("workspace_id", nullable=True)
    _annotators()
    _audits()
    _recall_checks()
    _parts()
    _false_starts()
    op.add_column("heartbeats", sa.Column("space", sa.Text(), nullable=True))
    _turns()
    _long_labels()
    op.add_column("blobs", sa.Column("content", sa.LargeBinary(), nullable=True))
    _knowledge()
    _add_required("votes", "ground_truth", sa.Boolean(), "0")
    op.add_column("destinations", sa.Column("url_rest", sa.Text(), nullable=True))
    _rewrite("destinations", "kind = 'webhook'", _webhook, url=sa.Text(), url_rest=sa.Text())
    _add_required("jobs", "queued_at", sa.Double(), "0")
    op.add_column("batches", sa.Column("annotator", sa.Text(), nullable=True))
    for table in ("jobs", "destinations"):
        op.alter_column(table, "lease_until", new_column_name="claimed_until")
    op.add_column("jobs", sa.Column("checkpoint", sa.JSON(none_as_null=True), nullable=True))
    _add_required("jobs", "excused", sa.Integer(), "0")
    _rewrite("jobs", "1 = 1", _job, "params", "checkpoint", "error", excused=sa.Integer())
    _rewrite(
        "deliveries",
        "type = 'job.failed'",
        lambda delivery: {"data": delivery.data | {"error": _with_code(delivery.data["error"])}},
        "data",
    )
    _rewrite("destinations", "kind = 'label-studio'", _studio, "details")
