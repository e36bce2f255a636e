"""Running a host: its processes, and the file by which clients on this machine find it."""

import gc
import os
from collections.abc import Sequence


def run(address: tuple[str, int] | None, queues: Sequence[str]) -> None:
    """Run a host. Libraries read the environment as they load, so it is set before any of them is imported."""
    from schemas.settings import settings

    gc.disable()  # until `forking.preload`: what it frees would leave holes in pages that are to be shared
    defaults = {
        "OPENBLAS_NUM_THREADS": "1",  # see workers/learning/numerics/parallel.py
        "OMP_NUM_THREADS": str(settings().threads),
        "OMP_WAIT_POLICY": "passive",  # idle threads must sleep, not spin: several workers share the cores
        "NOSETPS": "1",  # Celery leaves its processes the names that we give them
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    os.environ["PYTHONSAFEPATH"] = "1"  # so that a user's own service.py cannot shadow ours
    from nextbatch.host import launch

    launch.run(address, queues)
