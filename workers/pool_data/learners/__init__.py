"""Each task's way of learning. Jobs reach models and strategies only through a `Learner`."""

from service.tasks import Task
from workers.attempt import Attempt
from workers.pool_data.learners.base import Learner, Measured, Model
from workers.pool_data.learners.classification import Classifying
from workers.pool_data.learners.spans import Tagging
from workers.pool_data.snapshots import Snapshot

__all__ = ["Learner", "Measured", "Model", "of", "of_task"]

LEARNERS: dict[str, type[Learner]] = {"classification": Classifying, "spans": Tagging}


def of_task(task: Task) -> type[Learner]:
    return LEARNERS[task.kind]


def of(attempt: Attempt, snapshot: Snapshot) -> Learner:
    return of_task(snapshot.pool.task)(attempt, snapshot)
