"""The connection check, which changes nothing in the tool, and the destination that it leads to."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, Row, or_, select, update

from schemas import kinds
from schemas.destinations import Mode, NewTool, ToolDetails
from schemas.problem import Refusal
from service.access.keys import Caller
from service.base.faults import Away
from service.base.wording import listed
from service.catalog import classes
from service.catalog.pool import LockedPool, Pool
from service.connectors import adopting, hints, naming
from service.connectors.base import Question, Survey, Tool
from service.connectors.pulling import clashes, items_by_id
from service.connectors.tools import TOOLS, SyncState
from service.outbox import destinations, events
from service.queue import jobs
from service.reports import pool_reports
from service.store import tables
from service.store.database import Now, read
from service.store.sealing import seal
from service.tasks import SINGLE_LABEL
from service.tasks.spelling import look

SECONDS = 20
"""For each request of the check, while a caller waits."""


@dataclass(frozen=True)
class Checked:
    tool: Tool
    question: Question
    survey: Survey


def _unmatched(names: Iterable[str], others: Iterable[str]) -> list[str]:
    known = {look(name) for name in others}
    return [name for name in names if look(name) not in known]


def _choose(tool: Tool, pool: Pool, ours: list[str]) -> str:
    """The only question that we can learn from, or the only one that has the pool's task and classes."""
    found = tool.questions()
    usable = [one for one in found if not one.flaw]
    if not usable:
        why = "".join(f" {one.name!r} {one.flaw}." for one in found[:5])
        raise Refusal(
            f"the {tool.options.PROJECT} has no {tool.options.QUESTION} to learn from.{why}",
            "tool_mismatch",
            field=tool.options.QUESTION,
        )
    usable = [one for one in usable if one.task.kind == pool.task.kind] or usable
    matching = [one for one in usable if not _unmatched(ours, one.classes)] if len(usable) > 1 else usable
    if len(matching) != 1:
        names = listed(one.name for one in usable)
        raise Refusal(
            f"the {tool.options.PROJECT} has several to learn from. Name one of {names}.",
            "tool_mismatch",
            field=tool.options.QUESTION,
        )
    return matching[0].name


def _check_classes(pool: Pool, ours: list[str], question: Question) -> None:
    if extra := _unmatched(ours, question.classes):
        raise Refusal(
            f"The pool has classes that {question.name!r} does not offer: {listed(extra)}. It offers "
            f"{listed(question.classes)}. Rename or merge them, or connect another pool.",
            "tool_mismatch",
        )
    if not pool.open_classes and (extra := _unmatched(question.classes, ours)):
        raise Refusal(
            f"{question.name!r} offers labels that are not among the pool's classes: {listed(extra)}. "
            "Add them to the pool's `classes`.",
            "tool_mismatch",
        )


def _choose_mode(db: Connection, pool: Pool, source: str, found: Checked) -> Mode | None:
    """None while there is no telling: then tasks become items and batches become tasks, whichever come."""
    tool, question, sample = found.tool, found.question, found.survey.sample
    mode, mark = tool.options.mode, adopting.mark(source)
    if mode != "import" and sample and not any(task.item for task in sample):
        raise Refusal(f"the tasks have no data key {tool.id_field!r}.", "tool_mismatch", field="id_field")
    if jobs.pending(db, pool, kinds.Upload):
        return mode
    if not pool.item_count:
        return mode or ("order" if sample else None)
    known = items_by_id(db, pool, [task.item for task in sample])
    pairs = [(task, known[task.item]) for task in sample if task.item in known]
    clashing = [task.id for task, item in pairs if clashes(tool, task, item, question.medium)]
    # A few tasks may have been edited since an earlier connection. If all differ, this is some other project.
    if any(item.data == mark for item in known.values()) and len(clashing) < len(pairs):
        return mode or "order"
    if mode is None and (not sample or not tool.serves_in_order or any(task.batch for task in sample)):
        return "import"
    if clashing and mode != "import":
        raise Refusal(
            f"The task {clashing[0]} is not the pool's item of that id: their {question.medium}s differ. Set "
            "`id_field` to the data key that holds the items' ids, or `mode` to import.",
            "tool_mismatch",
        )
    if mode != "import" and sample and not known and not adopting.fits(pool, question):
        raise Refusal(
            f"The pool has no item {sample[0].item!r}, and cannot make one from a task's {question.medium}. Set "
            "`id_field` to the data key that holds the items' ids, or `mode` to import.",
            "tool_mismatch",
        )
    if mode is None and not known and pool_reports.counts(db, pool).unlabelled:
        raise Refusal(
            f"the pool and the {tool.options.PROJECT} hold different items. Set it to order, to label the "
            f"{tool.options.PROJECT}'s tasks, or to import, to label the pool's items; or join them with `id_field`.",
            "tool_mismatch",
            field="mode",
        )
    return mode or "order"


def _check_content(db: Connection, pool: Pool, question: Question) -> None:
    item = db.execute(select(tables.items).where(tables.items.c.pool_id == pool.id).limit(1)).first()
    if (
        item is None
        or getattr(item, question.medium) is not None
        or (question.medium == "image" and item.image_blob)
    ):
        return
    data = json.loads(item.data or "null")
    if not (isinstance(data, dict) and question.key in data):
        raise Refusal(
            f"Annotators would see nothing: the item {item.id!r} has no {question.medium}, and no "
            f"{question.key!r} in its data.",
            "tool_mismatch",
        )


def check(pool: Pool, new: NewTool) -> Checked:
    """Calls the tool, so do it before opening a transaction."""
    options = new.model_dump(exclude={"kind", "url", "token", "allow_private"})
    if pool.task.marks_text and not TOOLS[new.kind].shows_spans:
        raise Refusal(
            f"Nextbatch does not drive {TOOLS[new.kind].name} for spans. Connect Label Studio.",
            "tool_mismatch",
            field="kind",
        )
    tool = TOOLS[new.kind](new.base_url, new.token.get_secret_value, new.allow_private, options, {})
    tool.seconds = SECONDS
    with read() as db:
        ours = list(classes.Names(db, pool).of.values())
    try:
        tool.locate()
        if getattr(tool.options, tool.options.QUESTION) is None:
            setattr(tool.options, tool.options.QUESTION, _choose(tool, pool, ours))
        found = Checked(tool, tool.question, tool.survey())
    except Away as error:
        raise Refusal(f"{error}", "tool_refused", field="url") from None
    except (KeyError, TypeError, AttributeError, SyntaxError):
        raise tool.wrong_server() from None
    return found


def _check_kind(db: Connection, pool: Pool, question: Question) -> None:
    """A pool that was given no task, and holds nothing yet, takes the tool's."""
    task = question.task
    if pool.task.kind == task.kind:
        return
    if pool.task is not SINGLE_LABEL or pool.row_count or jobs.pending(db, pool, kinds.Upload):
        raise Refusal(
            f"The task of {question.name!r} is {task.kind}, but that of the pool is {pool.task.kind}. Connect a new "
            f"pool, or one that was created with the task {task.kind}.",
            "tool_mismatch",
        )
    task.allow_model(pool.model, "model")
    task.allow_strategy(pool.autopilot.strategy if pool.autopilot else "auto", "autopilot.strategy")


def _take_classes(db: Connection, pool: LockedPool, question: Question) -> None:
    _check_kind(db, pool, question)
    ours = list(classes.Names(db, pool).of.values())
    _check_classes(pool, ours, question)
    if pool.task is not question.task:
        if classes.any_voted_for(db, pool) or jobs.pending(db, pool, kinds.Upload):
            theirs, mine = (
                ("several labels", "one") if question.task.multi_label else ("one label", "several")
            )
            raise Refusal(
                f"{question.name!r} takes {theirs} an item, but the pool takes {mine} (`multi_label`).",
                "tool_mismatch",
            )
        pool.update(db, task=question.task)
    if pool.open_classes:
        # Listed once, so that labels that differ only in case stay apart; then open, for labels added later.
        classes.list_only(db, pool, ours + _unmatched(question.classes, ours))
        classes.list_only(db, pool, None)


def _refuse_rivals(db: Connection, pool: Pool, target: str, tool: Tool) -> None:
    table = tables.destinations
    rivals = table.c.kind != "webhook", or_(table.c.pool_id == pool.id, table.c.target == target)
    if rival := db.execute(select(table).where(*rivals)).first():
        whose = "The pool" if rival.pool_id == pool.id else f"The {tool.options.PROJECT}"
        name = f" {rival.id}" if rival.workspace_id == pool.workspace_id else " of another workspace"
        if rival.disconnecting:
            raise Refusal(
                f"{whose} is still being disconnected from the destination{name}. Try again shortly.",
                "already_connected",
            )
        raise Refusal(
            f"{whose} is connected already, by the destination{name}. Disconnect that first.",
            "already_connected",
        )


def connect(db: Connection, caller: Caller, pool: LockedPool, new: NewTool, found: Checked) -> Row:
    tool, question, survey = found.tool, found.question, found.survey
    _refuse_rivals(db, pool, survey.link, tool)
    _take_classes(db, pool, question)
    source = naming.take(db, pool, new.kind, tool, survey)
    tool.options.mode = _choose_mode(db, pool, source, found)
    if tool.options.mode == "import":
        _check_content(db, pool, question)
    found_out = {"question": question.name, "title": survey.title, "link": survey.link}
    details = ToolDetails(
        **tool.options.model_dump(exclude_none=True) | found_out, changes=survey.changes, notes=survey.notes
    )
    added = destinations.add(
        db,
        caller,
        pool,
        new.kind,
        new,
        secrets.token_urlsafe(24),
        url=tool.url,
        token=seal(db, tool.token),
        options=tool.options.model_dump(),
    )
    state = SyncState(
        tool=tool.memory.model_dump(),
        hook=hints.address(added.id) if tool.calls_back else None,
        source=source,
    )
    mine = tables.destinations.c.id == added.id
    db.execute(
        update(tables.destinations)
        .where(mine)
        .values(
            target=survey.link,
            state=state.model_dump(),
            details=details.model_dump(),
            sync_at=Now(),
        )
    )
    events.sync_soon(db, mine)
    return destinations.find(db, caller, added.id)


def set_token(db: Connection, destination: Row, token: str) -> None:
    if destination.kind == "webhook":
        raise Refusal("only an annotation tool has one.", field="token")
    mine = tables.destinations.c.id == destination.id
    db.execute(update(tables.destinations).where(mine).values(token=seal(db, token)))
    events.sync_soon(db, mine)
