"""`python -m workers.app QUEUE` is a Celery worker for one queue."""

import gc
import signal
import sys
import threading
import time
import warnings
from importlib import import_module
from typing import Any

from celery import shared_task, signals

from schemas.settings import settings
from service.base import logs
from service.outbox import broker
from service.queue import lifecycle


@shared_task(name=broker.TASK)
def work(queue: str) -> None:
    """Run what is due on the queue. The database decides what that is, not the message."""
    if queue == "deliver":
        from celery.worker import state

        from service.connectors import syncing
        from service.webhooks import deliveries

        for run in (deliveries.send_due, syncing.run_due):
            run(lambda: state.should_stop is not None)
        return

    from workers import parts, turns
    from workers.attempt import Attempt, Shutdown

    while Shutdown.deadline is None:
        job = lifecycle.claim(queue)
        attempt: Attempt | None = Attempt(job) if job else parts.offered(queue)
        if attempt is None:
            return
        began = time.monotonic()
        try:
            attempt.see_through()
        finally:
            turns.wait_until_empty()
        del attempt
        if time.monotonic() - began > 1:  # an idle process would keep a large job's garbage for the next
            gc.collect()


@signals.setup_logging.connect
def _configure_logs(**_: Any) -> None:
    logs.configure()


def _join(queue: str) -> None:
    from service.queue import heartbeats

    heartbeats.keep_beating(queue)


@signals.worker_process_init.connect
def _start_process(**_: Any) -> None:
    from workers.attempt import Shutdown

    def stop(*_: Any) -> None:
        Shutdown.deadline = time.monotonic() + settings().shutdown_seconds

    logs.configure()
    signal.signal(signal.SIGUSR2, stop)
    _join(sys.argv[1])
    if sys.argv[1] == "select":  # an annotator waits for these jobs, so load their libraries now
        threading.Thread(target=import_module, args=["workers.jobs.batch"], daemon=True).start()


@signals.worker_process_shutdown.connect
@signals.worker_shutdown.connect
def _leave(**_: Any) -> None:
    from service.queue import heartbeats

    heartbeats.leave()


def main() -> None:
    queue = sys.argv[1]
    warnings.filterwarnings("ignore", module="celery.platforms")  # about pickles as root; we accept only JSON
    # Deliveries wait on the network, so threads serve. Arithmetic needs processes.
    pool, concurrency = ("threads", 64) if queue == "deliver" else ("prefork", settings().concurrency)
    if queue == "deliver":
        _join(queue)
    else:
        import_module("workers.parts")  # once, for all the processes that are forked from this one
        from workers.learning.numerics import parallel

        parallel.threads = settings().threads
    quiet = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "quiet": True}
    broker.celery().Worker(queues=[queue], pool_cls=pool, concurrency=concurrency, **quiet).start()


if __name__ == "__main__":
    main()
