"""`python -m service.store.migrations NUMBER "Message"` drafts the migration for a change to the tables."""

import sys

from alembic import command

from service.store.database import write
from service.store.migrations import config, migrate

if __name__ == "__main__":
    migrate()
    with write() as db:
        command.revision(config(db), rev_id=sys.argv[1], message=sys.argv[2], autogenerate=True)
