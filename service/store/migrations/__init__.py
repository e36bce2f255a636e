"""Brings a database to the current schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from schemas.settings import settings
from service.store.database import engine, is_sqlite, sqlite_turn, write


def config(db: Connection) -> Config:
    made = Config(attributes={"connection": db})
    made.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return made


def migrate() -> None:
    """Safe when several hosts start at once: one migrates, in one transaction, while the others wait."""
    settings().data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_sqlite():
        with sqlite_turn(), engine().connect() as db:
            db.exec_driver_sql("PRAGMA journal_mode=WAL")
    with write() as db:
        if not is_sqlite():
            db.exec_driver_sql("SET LOCAL lock_timeout = 0")
            db.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('nextbatch migrations'))")
        command.upgrade(config(db), "head")
