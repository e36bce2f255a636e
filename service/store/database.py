"""Transactions that behave alike on SQLite and PostgreSQL."""

import fcntl
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Double, Engine, Table, create_engine, event, exc, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from schemas.settings import settings

T = TypeVar("T")
PATIENCE = 30
"""Seconds that a transaction waits for a lock."""


class Now(FunctionElement):
    """The database's clock, in seconds since the epoch. Hosts' own clocks may differ."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


def now(db: Connection) -> float:
    return db.execute(select(Now())).scalar_one()


@cache
def engine() -> Engine:
    url = make_url(settings().database_url)
    if url.get_backend_name() != "sqlite":
        # The idle timeout frees the locks of a process that froze inside a transaction.
        timeouts = f"-c lock_timeout={PATIENCE}s -c idle_in_transaction_session_timeout=20s"
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_size=8,
            max_overflow=0,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 5, "options": timeouts, "client_encoding": "utf8"},
        )
    made = create_engine(
        url,
        max_overflow=-1,
        hide_parameters=True,
        connect_args={"timeout": PATIENCE, "isolation_level": None},
    )

    @event.listens_for(made, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in (
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
            "journal_size_limit=67108864",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return made


def is_sqlite() -> bool:
    return engine().dialect.name == "sqlite"


@contextmanager
def read() -> Iterator[Connection]:
    """One consistent view of the database."""
    with engine().connect() as db:
        if is_sqlite():
            db.exec_driver_sql("BEGIN")
        else:
            db.execution_options(isolation_level="REPEATABLE READ")
        yield db


@contextmanager
def write() -> Iterator[Connection]:
    """A transaction. Never nest one in another, and keep it short: SQLite has one writer at a time."""
    actions: dict[Any, Callable[[], None]] = {}
    turn: AbstractContextManager = sqlite_turn() if is_sqlite() else nullcontext()
    with turn, engine().begin() as db:
        if is_sqlite():
            db.exec_driver_sql("BEGIN IMMEDIATE")
        db.info["after_commit"] = actions
        yield db
    for action in actions.values():
        action()


_writer = threading.Lock()


@contextmanager
def sqlite_turn() -> Iterator[None]:
    """Queue for SQLite's write lock. Its own busy-wait sleeps and retries, which starves unlucky writers."""
    if not _writer.acquire(timeout=PATIENCE):
        raise exc.TimeoutError("SQLite's write lock is held for too long")
    try:
        with open(f"{engine().url.database}-turn", "a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            yield
    finally:
        _writer.release()


def after_commit(db: Connection, action: Callable[..., None], *arguments: Any) -> None:
    """Call `action` once, and only if this transaction commits."""
    db.info["after_commit"][action, arguments] = lambda: action(*arguments)


def upsert(table: Table, *changing: str) -> Any:
    """An insert that, where the row exists, sets the columns `changing` instead, or does nothing."""
    statement = (sqlite if is_sqlite() else postgresql).insert(table)
    if not changing:
        return statement.on_conflict_do_nothing()
    changes = {name: statement.excluded[name] for name in changing}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)


def slices(values: Sequence[T], size: int = 10_000) -> Iterator[Sequence[T]]:
    """Runs that are short enough for one statement's parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"
