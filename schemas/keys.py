from datetime import datetime

from pydantic import Field, StrictBool

from .base import Growing, Reply, Request, Slug, Word
from .names import Role


class NewWorkspace(Request):
    name: str = Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=100)
    """ASCII, as it travels in a header."""


class Workspace(Reply):
    name: str
    created_at: datetime


class NewKey(Request):
    name: Word = "unnamed"
    role: Role = "write"
    workspace: Slug | None = None
    """Default: the caller's. Only an operator may name another."""
    operator: StrictBool = False
    """Let the key's role reach every workspace. Only an operator may grant this."""


class Key(Reply):
    id: str
    name: str
    role: Growing[Role]
    workspace: str
    operator: bool
    created_at: datetime
    revoked_at: datetime | None


class KeyWithSecret(Key):
    key: str
    """Shown once. Only its hash is stored."""
