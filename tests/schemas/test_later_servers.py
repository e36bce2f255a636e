"""A client reads the replies of a server that is newer than itself."""

import importlib
import pkgutil
import warnings
from typing import Annotated, Literal, get_args, get_origin

from pydantic import TypeAdapter

import schemas
from schemas.base import Reply
from schemas.batches import BatchSummary
from schemas.pools import Pool


def with_subclasses(model):
    return [model, *(one for child in model.__subclasses__() for one in with_subclasses(child))]


def sets_of_names(type_):
    """Each `Literal` in the type, with its annotations."""
    bare = get_args(type_)[0] if get_origin(type_) is Annotated else type_
    if get_origin(bare) is Literal:
        return [type_]
    return [one for inner in get_args(bare) for one in sets_of_names(inner)]


def test_every_set_of_names_in_a_reply_may_grow():
    for module in pkgutil.iter_modules(schemas.__path__):
        importlib.import_module(f"schemas.{module.name}")
    found = [
        (f"{model.__name__}.{name}", TypeAdapter(names))
        for model in with_subclasses(Reply)
        if model.__module__.startswith("schemas.")
        for name, field in model.model_fields.items()
        for names in sets_of_names(field.rebuild_annotation())
    ]
    assert len(found) > 20
    assert [name for name, names in found if not names.validator.isinstance_python("newer")] == []
    assert "open" in BatchSummary.model_json_schema()["properties"]["status"]["enum"]


def test_a_pools_choices_may_have_new_names_and_fields():
    for name, sent in (
        ("features", {"text": "newer", "audio": "deep"}),
        ("autopilot", {"strategy": "newer", "batch_size": 5, "refill_below": 2, "pace": 1}),
    ):
        with warnings.catch_warnings(action="error"):
            read = (field := TypeAdapter(Pool.model_fields[name].rebuild_annotation())).validate_python(sent)
            assert "newer" in field.dump_python(read).values()
