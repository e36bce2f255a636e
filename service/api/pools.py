from schemas import kinds
from schemas.audits import AutoLabelRun, NewAudit, Progress
from schemas.base import Page, Paging
from schemas.batches import Batch, Lease
from schemas.pools import Annotator, ClassChange, ClassCount, Model, NewModel, NewPool, Pool, PoolChange
from service.api.routing import Accepted, Call, route
from service.catalog import classes
from service.loop import audits, batches, models, pools, renaming, second_opinions
from service.reports import batch_reports, pool_reports, progress, run_reports
from service.store.database import read
from service.store.paging import page_of


@route("POST /v1/pools", "write", 201)
def create_pool(call: Call, body: NewPool) -> Pool:
    """Create a pool. Its name is its id in URLs."""
    return pool_reports.describe(call.db, pools.create(call.db, call.caller, body))


@route("GET /v1/pools", "read")
def list_pools(call: Call, query: Paging) -> Page[Pool]:
    """List pools."""
    return pool_reports.listing(call.db, call.caller, query)


@route("GET /v1/pools/<pool>", "read")
def get_pool(call: Call, pool: str) -> Pool:
    """Read a pool's counts, views, classes and current model."""
    return pool_reports.describe(call.db, call.pool(pool))


@route("PATCH /v1/pools/<pool>", "write")
def change_pool(call: Call, pool: str, body: PoolChange) -> Pool:
    """Change a pool's classes, model or autopilot, or pause it."""
    dropped = None
    if body.classes is not None:
        with read() as db:
            dropped = classes.droppable(db, pools.find(db, call.caller, pool), body.classes)
    pools.change(call.db, call.caller, found := call.lock(pool), body, dropped)
    return pool_reports.describe(call.db, found)


@route("DELETE /v1/pools/<pool>", "write")
def delete_pool(call: Call, pool: str) -> None:
    """Delete a pool with all its items, labels and destinations."""
    pools.remove(call.db, call.lock(pool))


@route("GET /v1/pools/<pool>/classes", "read")
def list_classes(call: Call, pool: str, query: Paging) -> Page[ClassCount]:
    """List classes, with their descriptions and the number of items that people gave each."""
    return page_of(pool_reports.class_counts(call.db, call.pool(pool)), query)


@route("PATCH /v1/pools/<pool>/classes/<text:name>", "write")
def rename_class(call: Call, pool: str, name: str, body: ClassChange) -> Pool:
    """Rename or describe a class, or merge it into another."""
    found = call.lock(pool)
    renaming.change_class(call.db, found, name, body)
    return pool_reports.describe(call.db, found)


@route("GET /v1/pools/<pool>/annotators", "read")
def list_annotators(call: Call, pool: str, query: Paging) -> Page[Annotator]:
    """List annotators, with their estimated accuracy and their agreement."""
    return pool_reports.annotator_page(call.db, call.pool(pool), query)


@route("POST /v1/pools/<pool>/models", "write")
def train_model(call: Call, pool: str, body: NewModel) -> Accepted[kinds.Train]:
    """Retrain. Requests for a kind that is already waiting get that same job."""
    return Accepted(models.request(call.db, call.lock(pool), body.kind))


@route("GET /v1/pools/<pool>/models", "read")
def list_models(call: Call, pool: str, query: Paging) -> Page[Model]:
    """List trained models, newest first."""
    return models.listing(call.db, call.pool(pool), query)


@route("GET /v1/pools/<pool>/progress", "read")
def get_progress(call: Call, pool: str) -> Progress:
    """Read how the model has settled, and advice on when to stop."""
    found = call.pool(pool)
    return progress.report(call.db, found, pool_reports.counts(call.db, found))


@route("POST /v1/pools/<pool>/auto-labels", "write")
def start_auto_labelling(call: Call, pool: str, body: NewAudit) -> Accepted[kinds.Audit]:
    """Draw an audit batch. Its last label sets off the auto-labelling."""
    return Accepted(audits.request(call.db, call.lock(pool), body))


@route("GET /v1/pools/<pool>/auto-labels", "read")
def list_auto_labelling(call: Call, pool: str, query: Paging) -> Page[AutoLabelRun]:
    """List auto-labelling runs, newest first."""
    return run_reports.listing(call.db, call.pool(pool), query)


@route("GET /v1/pools/<pool>/auto-labels/<id>", "read")
def get_auto_labelling(call: Call, pool: str, id: str) -> AutoLabelRun:
    """Read one auto-labelling run."""
    return run_reports.get(call.db, call.pool(pool), id)


@route("POST /v1/pools/<pool>/auto-labels/<id>/second-opinions", "write", 201)
def ask_second_opinions(call: Call, pool: str, id: str, body: Lease) -> Batch:
    """Issue a blind batch on the audit's doubtful and missing answers. Its last label sets off a new verdict."""
    batch = second_opinions.request(call.db, call.lock(pool), id, body.expires_in)
    return batch_reports.describe(call.db, batches.load(call.db, batch.id))


@route("DELETE /v1/pools/<pool>/auto-labels/<id>", "write")
def undo_auto_labelling(call: Call, pool: str, id: str) -> None:
    """Undo a run: its items return to the loop. The run stays on record."""
    audits.undo(call.db, call.lock(pool), id)
