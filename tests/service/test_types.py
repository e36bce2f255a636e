"""mypy catches the mistakes that the core's types are there to catch."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support import slow

pytestmark = slow.CHECKER

PROGRAM = """
from sqlalchemy import Connection

from schemas import kinds
from service.catalog.pool import LockedPool, Pool
from service.loop import labels
from service.queue import jobs
from workers.attempt import Attempt


def use(db: Connection, pool: Pool, locked: LockedPool, attempt: Attempt[kinds.Select]) -> None:
    print(pool.item_count, attempt.work.size)
    jobs.submit(db, locked, kinds.Select(size=1))
    locked.update(db, paused=True)
    labels.record(db, locked, [])

    print(pool.no_such_column)  # attr-defined
    locked.update(db, no_such_column=1)  # call-arg
    jobs.submit(db, locked, "no-such-kind")  # arg-type
    jobs.submit(db, locked, kinds.NoSuchKind())  # attr-defined
    jobs.submit(db, locked, kinds.Select(size=1, sede=2))  # call-arg
    print(attempt.work.sizee)  # attr-defined
    jobs.submit(db, pool, kinds.Purge())  # arg-type
    labels.record(db, pool, [])  # arg-type
    pool.update(db, paused=True)  # attr-defined
    pool.paused = True  # misc
"""


def test_unknown_fields_kinds_and_parameters_and_changes_without_the_lock_are_refused(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", str(program)]
    said = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    found = {(int(line), code) for line, code in re.findall(r"program\.py:(\d+): error: .*\[(.*)\]", said)}
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == {(number, line.partition("# ")[2]) for number, line in lines if "#" in line}, said
