"""Encrypts the secrets that the service must be able to read again, under a key that is not in the database.

The key is the first of `NEXTBATCH_SECRET_KEY`. Without that setting it is a blob, which every host reaches. A sealed
value begins with the name of its key, so keys can be changed while old values still open.
"""

import base64
import hmac
import secrets
from functools import cache

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy import Connection, select, update

from schemas.problem import Refusal
from schemas.settings import settings
from service.store import blobs, tables
from service.store.database import forget_deleted, read, write

MARK = "sealed:"
OWNER = 0
"""Stands for a pool's id in the blobs that hold keys."""
COLUMNS = ("secret", "old_secret", "token", "url_rest")
"""Of `destinations`."""


def _cipher(secret: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(secret, b"key", "sha256")))


def _set_keys() -> dict[str, Fernet]:
    given = (key.get_secret_value().encode() for key in settings().secret_key)
    return {hmac.digest(key, b"name", "sha256").hex()[:16]: _cipher(key) for key in given}


@cache
def _stored_key(blob: str) -> Fernet:
    return _cipher(blobs.path(blob, "key").read_bytes())


def _key(name: str) -> Fernet | None:
    try:
        return _stored_key(name) if name.startswith(f"{OWNER}/") else _set_keys().get(name)
    except FileNotFoundError:
        return None


def _stored_keys(db: Connection) -> list[str]:
    c = tables.blobs.c
    return list(db.scalars(select(c.key).where(c.pool_id == OWNER, c.delete_after.is_(None)).order_by(c.key)))


def _usable(db: Connection) -> str | None:
    return next(iter(_set_keys() or filter(_key, _stored_keys(db))), None)


def _current(db: Connection) -> str:
    """Hosts that race may each make a key, which does no harm."""
    if usable := _usable(db):
        return usable
    blobs.save(blob := f"{OWNER}/{secrets.token_hex(12)}", "key", secrets.token_bytes(32))
    blobs.keep(db, blob)
    return blob


def seal(db: Connection, text: str) -> str:
    key = _key(name := _current(db))
    assert key
    return f"{MARK}{name}:{key.encrypt(text.encode()).decode()}"


def unseal(sealed: str) -> str:
    name, _, token = sealed.removeprefix(MARK).partition(":")
    try:
        if key := _key(name):
            return key.decrypt(token).decode()
    except InvalidToken:
        pass
    raise Refusal(
        "This host lacks the key to the destination's secrets. Give it the NEXTBATCH_SECRET_KEY that they were stored "
        "under, or add the destination again.",
        "secret_key_missing",
    )


def reseal() -> int:
    """Bring every secret under the current key, also one that is in clear. Counts the destinations that stay shut."""
    table = tables.destinations
    with read() as db:
        numbers = db.scalars(select(table.c.number)).all()
    shut = changed = 0
    for number in numbers:
        with write() as db:
            mine = table.c.number == number
            row = db.execute(select(*table.c[COLUMNS]).where(mine).with_for_update()).mappings().first()
            current = f"{MARK}{_usable(db)}:"
            stale = {
                name: value for name, value in (row or {}).items() if value and not value.startswith(current)
            }
            try:
                clear = {
                    name: unseal(value) if value.startswith(MARK) else value for name, value in stale.items()
                }
            except Refusal:
                shut += 1
                continue
            if clear:
                db.execute(
                    update(table).where(mine).values({name: seal(db, text) for name, text in clear.items()})
                )
                changed += 1
    if settings().secret_key and not shut:
        with write() as db:
            blobs.release(db, _stored_keys(db))
    if changed:
        forget_deleted()
    return shut
