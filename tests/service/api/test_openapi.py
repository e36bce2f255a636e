"""The OpenAPI document is valid, and requests generated from it meet no server error.

TEST_FUZZ_EXAMPLES=40 makes a longer run, which also tries each boundary value.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from openapi_spec_validator import OpenAPIV31SpecValidator
from pydantic import TypeAdapter
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from service.api.openapi import PARAMETER, document
from service.api.routing import ROUTES, json_body
from service.app import create_app
from tests.service.ops.scenes import furnished, image_url, parameters
from tests.service.ops.services import sql
from tests.support import slow
from tests.support.receiver import Receiver
from tests.support.servers import Host, database, until

create_app()
EXAMPLES = int(os.environ.get("TEST_FUZZ_EXAMPLES", 8))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
schema = schemathesis.openapi.from_dict(document())
schema.config.seed = 0
schema.config.phases.coverage.enabled = "TEST_FUZZ_EXAMPLES" in os.environ


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    with (
        database("postgres" if "TEST_POSTGRES_URL" in os.environ else "sqlite") as own,
        Receiver() as receiver,
    ):
        host = Host(folder, CONCURRENCY=1, API_PROCESSES=1, **own)
        host.environment |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder)}
        with host:
            made = furnished(host, receiver)
            made.hook, made.url = receiver.url, host.url
            yield made
            for hook in host.api.all("/v1/destinations"):
                assert hook["url"] == receiver.url
            sql(host, "UPDATE pools SET paused = false")
            until(
                lambda: (
                    not host.api.all("/v1/jobs", status="queued") + host.api.all("/v1/jobs", status="running")
                ),
                200,
            )
            assert not [
                job for job in host.api.all("/v1/jobs", status="failed") if job["error"]["status"] == 500
            ]


def replaced(value, fields):
    """The same body, with these values in place of the strings under their names, at any depth."""
    if isinstance(value, list):
        return [replaced(one, fields) for one in value]
    if not isinstance(value, dict):
        return value
    return {
        name: fields[name] if name in fields and isinstance(one, str | bytes) else replaced(one, fields)
        for name, one in value.items()
    }


def test_the_document_is_openapi_3_1(hosts):
    served = hosts("sqlite").api.ok("GET", "/openapi.json")
    OpenAPIV31SpecValidator(served).validate()
    assert served["openapi"].startswith("3.1.") and served["paths"].keys() == document()["paths"].keys()


@pytest.mark.parametrize(
    "route", [route for route in ROUTES if "body" in route.hints], ids=lambda route: route.path
)
def test_each_body_has_an_example_that_is_valid(route):
    operation = document()["paths"][PARAMETER.sub(r"{\1}", route.path)][route.method.lower()]
    TypeAdapter(json_body(route)).validate_python(
        operation["requestBody"]["content"]["application/json"]["example"]
    )


@slow.MANY
@schema.parametrize()
@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
def test_generated_requests_meet_no_server_error(case, scene):
    # Nothing generated may send the server anywhere but to our own receiver, and raw text could spell any address.
    safe = {"url": scene.hook, "image": image_url(2), "file": b"id,text,label\n0-0,a few words,class 0\n"}
    case.body = b"{not json" if isinstance(case.body, str | bytes) else replaced(case.body, safe)
    if case.method == "POST" and case.media_type == "application/json":
        case.query = {}  # the options are those of a file
    headers = {name: value for name, value in (case.headers or {}).items() if name.lower() != "authorization"}
    case.headers = headers | {"Authorization": scene.api.headers["Authorization"]}
    case.call_and_validate(base_url=scene.url, checks=CHECKS)
    if case.method == "DELETE" or "{" not in case.path:
        return

    # Generated names find nothing, so the same request also goes to things that exist.
    case.path_parameters = parameters(scene, case.path)
    case.headers = {name: value for name, value in case.headers.items() if name != "Nextbatch-Workspace"}
    if case.method != "GET" and case.path.endswith(("/items", "{pool}")):
        empty = scene.api.new_pool(features={"text": "lexical"})
        case.path_parameters["pool"] = empty.rpartition("/")[2]
    elif case.path.endswith("/labels"):
        case.body = replaced(case.body, {"id": "0-1"})
    elif case.path.endswith("/searches") and isinstance(case.body, dict):
        case.body = case.body | {"positive": ["0-0"], "negative": ["0-1"]}
    case.call_and_validate(base_url=scene.url, checks=CHECKS)
