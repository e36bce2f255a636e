"""Adding a webhook, and changing its secret."""

import base64
import secrets

from sqlalchemy import Connection, Row, update

from schemas.destinations import DestinationWithSecret, NewWebhook
from schemas.problem import Refusal
from service.access.keys import Caller
from service.base.addresses import split_off_token
from service.catalog.pool import Pool
from service.outbox import destinations
from service.store.database import Now
from service.store.sealing import seal
from service.store.tables import destinations as table

ROTATION_SECONDS = 24 * 3600
"""How long deliveries are also signed with a secret that has been replaced."""


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def add_webhook(db: Connection, caller: Caller, pool: Pool | None, new: NewWebhook) -> DestinationWithSecret:
    secret, (url, rest) = _new_secret(), split_off_token(str(new.url))
    address = {"url": url, "url_rest": seal(db, rest) if rest else None}
    added = destinations.add(db, caller, pool, new.kind, new, secret, events=new.events, **address)
    return DestinationWithSecret(**dict(destinations.describe(caller, added)), secret=secret)


def rotate_secret(db: Connection, caller: Caller, destination: Row) -> DestinationWithSecret:
    if destination.kind != "webhook":
        raise Refusal("Only a webhook has a signing secret.", "wrong_state")
    secret = _new_secret()
    old = {"old_secret": table.c.secret, "old_secret_until": Now() + ROTATION_SECONDS}
    db.execute(update(table).where(table.c.id == destination.id).values(secret=seal(db, secret), **old))
    return DestinationWithSecret(**dict(destinations.describe(caller, destination)), secret=secret)
