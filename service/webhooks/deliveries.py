"""Sends the outbox's rows as Standard Webhooks, and keeps the log of attempts."""

import random
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, and_, func, or_, select, update
from standardwebhooks import Webhook
from structlog.contextvars import bound_contextvars

from schemas.base import Page
from schemas.destinations import Delivery, DeliveryAttempt, DeliveryFilter, Event
from schemas.problem import Refusal
from schemas.settings import settings
from service.access import owned
from service.access.keys import Caller
from service.base import faults, outbound
from service.base.logs import log
from service.loop import batches
from service.outbox import broker
from service.outbox.destinations import REMOVED, STEP, full_url, set_enabled, shown_url
from service.queue import tallies
from service.reports import batch_reports
from service.store import claims
from service.store.database import Now, read, write
from service.store.paging import page
from service.store.sealing import unseal
from service.store.tables import batches as batch_table
from service.store.tables import deliveries, destinations, pools

WAITS = (2, 5, 15, 60, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600, 20 * 3600, 24 * 3600)
"""Seconds between attempts: a little over three days in all."""
IN_FLIGHT, IN_FLIGHT_A_WORKSPACE = 4, 8
"""Attempts under way to one destination, and to all of a workspace's: receivers that hang must leave threads over."""
LOG_LENGTH = 50
_CUT_OFF = "cut off: its worker stopped, and the receiver may or may not have got it"
_MOOT = (
    select(batch_table.c.id)
    .where(
        batch_table.c.id == deliveries.c.batch_id,
        or_(
            batch_table.c.status.in_(("released", "expired")),
            and_(batch_table.c.status == "open", batch_table.c.expires_at <= Now()),
        ),
    )
    .exists()
)
"""The delivery announces a batch that nobody should label any more."""


def next_wait(failures: int, retry_after: float | None, jitter: float) -> float | None:
    """Seconds until the next attempt, or None to give up. `jitter` lies between 0 and 1."""
    if failures > len(WAITS):
        return None
    return max(
        WAITS[failures - 1] * settings().retry_scale * (1 + jitter / 5), min(retry_after or 0, WAITS[-1])
    )


def _busy(group: str, most: int) -> Select:
    """The values of this column of `destinations` that have so many attempts under way."""
    other, hook = deliveries.alias("other"), destinations.alias("hook")
    sending = other.c.status == "sending", other.c.next_attempt_at > Now()
    under_way = select(hook.c[group]).select_from(other.join(hook, hook.c.id == other.c.destination_id))
    return under_way.where(*sending).group_by(hook.c[group]).having(func.count() >= most)


def _in_busy_workspace(most: int) -> ColumnElement[bool]:
    return deliveries.c.pool_id.in_(
        select(pools.c.id).where(pools.c.workspace_id.in_(_busy("workspace_id", most)))
    )


@cache
def due() -> ColumnElement[bool]:
    """A delivery whose sender's claim has lapsed is due again."""
    # A first attempt is due even if the clock has been set back since.
    first = and_(deliveries.c.status == "pending", deliveries.c.failures == 0)
    return and_(
        deliveries.c.status.in_(("pending", "sending")),
        or_(deliveries.c.next_attempt_at <= Now(), first),
        deliveries.c.destination_id.not_in(_busy("id", IN_FLIGHT)),
        ~_in_busy_workspace(IN_FLIGHT_A_WORKSPACE),
    )


@cache
def _next() -> Select:
    """A workspace with nothing under way goes before another's backlog."""
    return claims.first_due(deliveries, due(), _in_busy_workspace(1), deliveries.c.next_attempt_at)


def _log(db: Connection, delivery: Row, entry: dict[str, Any] | None) -> None:
    """Set or remove this attempt's entry. Not fenced: an attempt that a replay has overtaken was still made."""
    mine = deliveries.c.number == delivery.number
    entries = db.scalar(select(deliveries.c.log).where(mine).with_for_update()) or []
    entries = [one for one in entries if one.get("attempt") != delivery.attempt]
    entries += [entry | {"attempt": delivery.attempt}] if entry else []
    entries.sort(key=lambda one: one.get("attempt", 0))
    db.execute(update(deliveries).where(mine).values(log=entries[-LOG_LENGTH:]))


def _claim() -> Row | None:
    """An attempt is logged as cut off before it begins. That entry shows only once its claim has lapsed."""
    seconds = settings().delivery_seconds + 5

    def begin(db: Connection, delivery: Row) -> None:
        entry = DeliveryAttempt(at=time.time(), status_code=None, error=_CUT_OFF, seconds=0)
        _log(db, delivery, entry.model_dump(mode="json") | {"hidden_until": delivery.next_attempt_at})

    return claims.claim(deliveries, _next(), begin, status="sending", next_attempt_at=Now() + seconds)


def _body(db: Connection, delivery: Row) -> bytes | None:
    """None when there is nothing to tell any more."""
    data = delivery.data
    pool = db.scalar(select(pools.c.name).where(pools.c.id == delivery.pool_id))
    if pool is None:
        return None
    if delivery.batch_id:
        if db.scalar(select(_MOOT).select_from(deliveries).where(deliveries.c.number == delivery.number)):
            return None
        data = batch_reports.describe(db, batches.load(db, delivery.batch_id)).model_dump(mode="json")
    data = data | {"pool": pool, "sequence": delivery.sequence}
    return Event(type=delivery.type, timestamp=delivery.created_at, data=data).model_dump_json().encode()


def _post(delivery: Row, hook: Row, body: bytes) -> outbound.Response:
    moment = datetime.now(UTC)
    secrets = [hook.secret] + ([hook.old_secret] if (hook.old_secret_until or 0) > moment.timestamp() else [])
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": " ".join(
            Webhook(unseal(secret)).sign(delivery.id, moment, body) for secret in secrets
        ),
    }
    seconds = settings().delivery_seconds
    return outbound.call(
        "POST",
        full_url(hook),
        data=body,
        headers=headers,
        seconds=seconds,
        max_bytes=0,
        approved=hook.approved,
    )


def _settle(db: Connection, delivery: Row, **values: object) -> None:
    mine = deliveries.c.number == delivery.number, deliveries.c.attempt == delivery.attempt
    db.execute(update(deliveries).where(*mine).values(**values))


def _report(db: Connection, hook: Row, problem: str | None) -> None:
    c = destinations.c
    news = c.id == hook.id, c.enabled, c.problem.is_distinct_from(problem)
    db.execute(update(destinations).where(*news).values(problem=problem))


def _conclude(
    delivery: Row, hook: Row, entry: DeliveryAttempt, retry_after: float | None = None, *, made: bool = True
) -> None:
    """Settle the delivery by how an attempt went. One that this claim has not `made` is in the log already."""
    status, error = entry.status_code, entry.error
    log.info("delivery attempted", destination=hook.id, type=delivery.type, status=status, error=error)
    wait = next_wait(delivery.failures + 1, retry_after, random.random()) if error and status != 410 else None
    outcome = "delivered" if error is None else "failed" if wait is None else "retrying"
    with write() as db:
        if status == 410:
            set_enabled(db, hook.id, False, "The receiver answered 410 Gone.")
        else:
            _report(db, hook, error and f"The latest attempt failed: {error}")
        _log(db, delivery, entry.model_dump(mode="json") if made else None)
        if wait is None:
            _settle(db, delivery, status=outcome)
        else:
            again = {"failures": delivery.failures + 1, "next_attempt_at": Now() + wait}
            _settle(db, delivery, status="pending", **again)
        tallies.add(db, delivery.pool_id, "delivery", delivery.type, outcome, entry.seconds)


def _attempt(delivery: Row) -> None:
    with read() as db:
        hook = db.execute(select(destinations).where(destinations.c.id == delivery.destination_id)).first()
    if hook is None:  # erased, with its deliveries
        return
    last = delivery.log[-1] if delivery.log else {}
    if "hidden_until" in last and last["attempt"] == delivery.attempt - 1:
        # It counts as any failure does, or a delivery that kills its sender would do so for ever.
        _conclude(delivery, hook, DeliveryAttempt.model_validate(last), made=False)
        return
    started, status, error, retry_after = time.time(), None, None, None
    try:
        with read() as db:
            body = _body(db, delivery)
        if body is None or not hook.enabled:
            with write() as db:
                _log(db, delivery, None)
                _settle(db, delivery, status="cancelled" if body is None else "failed")
            return
        answer = _post(delivery, hook, body)
        status, retry_after = answer.status, answer.retry_after
        if not 200 <= status < 300:
            error = f"answered {status}" + ("; redirects are not followed" if 300 <= status < 400 else "")
    except (outbound.Unreachable, Refusal) as failure:
        error = str(failure)
    except Exception as failure:
        if faults.transient(failure):  # the delivery is due again once its claim lapses
            raise
        log.error("delivery raised", exc_info=failure)
        error = f"an internal error. The log has it under {delivery.id}"
    entry = DeliveryAttempt(
        at=started, status_code=status, error=error, seconds=round(time.time() - started, 3)
    )
    _conclude(delivery, hook, entry, retry_after)


def send_due(stopping: Callable[[], bool]) -> None:
    while not stopping() and (delivery := _claim()):
        broker.wake_now("deliver")  # another thread takes the next while this one waits for its answer
        with bound_contextvars(request_id=delivery.request_id, delivery=delivery.id):
            _attempt(delivery)


def _visible(caller: Caller) -> Select:
    query = owned.visible(deliveries, caller).join(
        destinations, destinations.c.id == deliveries.c.destination_id
    )
    more = destinations.c.url, destinations.c.url_rest, destinations.c.enabled
    return query.add_columns(*more, _MOOT.label("moot"), Now().label("now")).where(
        destinations.c.kind != REMOVED
    )


def find(db: Connection, caller: Caller, delivery_id: str) -> Row:
    return owned.find(db, _visible(caller), deliveries, delivery_id, "delivery")


def _obstacle(delivery: Row) -> str | None:
    if delivery.moot:
        return "Its batch has been released or has expired, so there is nothing to send."
    if not delivery.enabled:
        return f"The destination {delivery.destination_id} is disabled. Enable it first."
    return None


def describe(caller: Caller, rows: Sequence[Row]) -> list[Delivery]:
    def one(row: Row) -> Delivery:
        status = "pending" if row.status == "sending" and row.next_attempt_at <= row.now else row.status
        attempts = [entry for entry in row.log if entry.get("hidden_until", 0) <= row.now]
        given_up = row.failures >= len(WAITS) or (attempts and attempts[-1]["status_code"] == 410)
        return Delivery(
            **{
                **row._mapping,
                "status": status,
                "url": shown_url(caller, row),
                "next_attempt_at": row.next_attempt_at if status == "pending" else None,
            },
            destination=row.destination_id,
            attempts=attempts,
            missed=status == "failed" and not given_up,
            obstacle=_obstacle(row),
        )

    return list(map(one, rows))


def listing(
    db: Connection, caller: Caller, wanted: DeliveryFilter, *where: ColumnElement[bool]
) -> Page[Delivery]:
    columns = {
        "pool": pools.c.name,
        "status": deliveries.c.status,
        "destination": deliveries.c.destination_id,
    }
    return page(
        db,
        owned.matching(_visible(caller).where(*where), wanted, **columns),
        deliveries.c.number,
        wanted,
        lambda rows: describe(caller, rows),
        newest_first=True,
    )


def _again(db: Connection, *which: ColumnElement[bool]) -> None:
    fresh = {"status": "pending", "failures": 0, "next_attempt_at": Now()}
    db.execute(update(deliveries).where(*which).values(attempt=deliveries.c.attempt + 1, **fresh))
    broker.wake(db, "deliver")


def replay(db: Connection, delivery: Row) -> None:
    """Send it again now, under the same id, with a whole new round of retries."""
    if obstacle := _obstacle(delivery):
        raise Refusal(obstacle, "wrong_state")
    _again(db, deliveries.c.number == delivery.number)


def unsent(db: Connection, destination_ids: Sequence[str]) -> dict[str, int]:
    """By destination: how many have failed, and still have something to tell."""
    c = deliveries.c
    failed = c.destination_id.in_(destination_ids), c.status == "failed", ~_MOOT
    return dict(
        db.execute(select(c.destination_id, func.count()).where(*failed).group_by(c.destination_id)).all()
    )


def replay_unsent(db: Connection, destination: Row) -> None:
    """The oldest `STEP` of them."""
    if not destination.enabled:
        raise Refusal(f"The destination {destination.id} is disabled. Enable it first.", "wrong_state")
    c = deliveries.c
    failed = select(c.number).where(c.destination_id == destination.id, c.status == "failed", ~_MOOT)
    _again(db, c.number.in_(db.scalars(failed.order_by(c.number).limit(STEP)).all()))
