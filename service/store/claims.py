from typing import Any

from sqlalchemy import Column, ColumnElement, Row, select, update

from service.store.database import read, write


def claim_first(order: Column, due: ColumnElement[bool], **values: Any) -> Row | None:
    """Take the first row of `order`'s table that is due, and raise its `attempt`. `values` must end its being due.

    Looking first keeps a worker with nothing to do away from the write lock.
    """
    table = order.table
    while True:
        with read() as db:
            number = db.scalar(select(table.c.number).where(due).order_by(order).limit(1))
        if number is None:
            return None
        statement = (
            update(table).where(table.c.number == number, due).values(attempt=table.c.attempt + 1, **values)
        )
        with write() as db:
            if claimed := db.execute(statement.returning(table)).first():
                return claimed
