"""Each limit at its default, on a server none of whose processes may allocate more than CAP."""

import http.client
import io
import json
import zipfile

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from schemas.base import values_in
from schemas.settings import Settings
from tests.support import slow
from tests.support.data import blobs, npz
from tests.support.servers import KEY, Host

CAP = 2**30
LIMIT = {name: field.default for name, field in Settings.model_fields.items() if name.startswith("max_")}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    if not hasattr(psutil, "RLIMIT_DATA"):
        pytest.skip("this system cannot cap memory")
    with Host(tmp_path_factory.mktemp("limits"), CONCURRENCY=1, API_PROCESSES=1) as running:
        processes = running.processes()
        for process in processes:
            process.rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
        yield running
        assert all(process.is_running() for process in processes)


@pytest.fixture
def api(host):
    return host.api


def assert_names(problem, limit):
    assert problem["status"] in (413, 422), problem
    assert f"NEXTBATCH_{limit.upper()}" in problem["detail"] and f"{LIMIT[limit]:,}" in problem["detail"]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_the_defaults_are_the_documented_ones():
    documented = {
        "body_bytes": 2**26,
        "file_bytes": 2**33,
        "items": 10**7,
        "columns": 16_384,
        "classes": 5_000,
    }
    documented |= {"batch": 10_000, "data_bytes": 2**18, "data_depth": 32}
    assert {name: LIMIT[f"max_{name}"] for name in documented} == documented


@pytest.mark.parametrize(
    ("limit", "media", "over"),
    [("max_body_bytes", "application/json", 1), ("max_file_bytes", "multipart/form-data; boundary=x", 2**20)],
)
def test_a_long_request_is_refused_before_its_body_is_sent(host, api, limit, media, over):
    link = http.client.HTTPConnection("127.0.0.1", host.port, timeout=60)
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": media, "Content-Length": LIMIT[limit] + over}
    link.request("POST", f"{api.new_pool()}/items", headers=headers)
    assert_names(json.load(link.getresponse()), limit)
    link.close()


def test_a_body_of_undeclared_length_is_cut_off(api):
    parts = (b" " * 2**20 for _ in range(LIMIT["max_body_bytes"] // 2**20))
    body = (part for run in (parts, [b"{}"]) for part in run)
    assert_names(api.post(f"{api.new_pool()}/items", data=body).json(), "max_body_bytes")


def test_an_archive_that_unpacks_past_the_limit_is_refused(api):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vector.npy", bytes(1000))
        archive.infolist()[0].file_size = LIMIT["max_file_bytes"] + 1  # as its directory will claim
    job = api.job(f"{api.new_pool()}/items", files={"file": ("items.npz", file.getvalue())})
    assert_names(job["error"], "max_file_bytes")


@pytest.mark.parametrize("format_", ["npz", "parquet", "csv"])
def test_a_file_of_too_many_items_is_refused(api, format_):
    column, file = np.zeros(LIMIT["max_items"] + 1, np.float32), io.BytesIO()
    if format_ == "npz":
        np.savez_compressed(file, vector=column[:, None])
    elif format_ == "parquet":
        pq.write_table(pa.table({"x": column}), file)
    else:
        file.write(b"x,y\n" + b"1,2\n" * len(column))
    job = api.job(f"{api.new_pool()}/items", files={"file": (f"items.{format_}", file.getvalue())})
    assert_names(job["error"], "max_items")


@pytest.mark.parametrize(
    ("limit", "item"),
    [
        ("max_columns", lambda size: {"vector": [0] * size}),
        ("max_columns", lambda size: {"views": {"a": [0], "b": [0] * (size - 1)}}),
        ("max_data_bytes", lambda size: {"vector": [0], "data": "x" * (size - 2)}),
        ("max_data_depth", lambda size: {"vector": [0], "data": nested(size)}),
    ],
)
def test_an_item_may_reach_a_limit_but_not_pass_it(api, limit, item):
    pool = api.new_pool()
    assert_names(api.post(f"{pool}/items", json={"items": [item(LIMIT[limit] + 1)]}).json(), limit)
    assert api.result(f"{pool}/items", {"items": [item(LIMIT[limit])]})["added"] == 1


def test_a_file_of_too_many_columns_is_refused(api):
    files = npz(vector=np.zeros((2, LIMIT["max_columns"] + 1)))
    assert_names(api.job(f"{api.new_pool()}/items", files=files)["error"], "max_columns")


def test_too_many_classes_are_refused_when_listed_and_when_met(api):
    names = [f"c{number}" for number in range(LIMIT["max_classes"] + 1)]
    assert_names(api.post("/v1/pools", json={"name": "classes", "classes": names}).json(), "max_classes")
    pool = api.new_pool(blobs(3)[0])
    votes = [{"id": "0-0", "label": name, "annotator": name[-1]} for name in names]
    assert_names(api.post(f"{pool}/labels", json={"labels": votes}).json(), "max_classes")
    assert api.ok("GET", pool)["classes"] == []


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/batches", lambda size: {"size": size}),
        ("POST", "/searches", lambda size: {"size": size, "positive": ["0-0"]}),
        ("POST", "/auto-labels", lambda size: {"audit_size": size}),
        ("PATCH", "", lambda size: {"autopilot": {"batch_size": size, "refill_below": 1}}),
    ],
)
def test_too_large_a_batch_is_refused(api, method, path, body):
    reply = api.request(method, api.new_pool(blobs(3)[0]) + path, json=body(LIMIT["max_batch"] + 1))
    assert_names(reply.json(), "max_batch")


@slow.BREAKS
@pytest.mark.parametrize(
    ("path", "start", "unit", "end"),
    [
        ("items", b'{"items":[{"vector":[', b"0,", b"0]}]}"),
        ("items", b'{"items":[{"vector":[0],"data":[', b"[],", b"0]}]}"),
        ("items", b'{"items":[{"vector":[0],"data":', b"[", b""),
        ("items", b'{"items":[', b"{},", b"{}]}"),
        ("labels", b'{"labels":[{"id":1,"label":[', b"[],", b"0]}]}"),
    ],
    ids=["columns", "data", "depth", "empty items", "wrong labels"],
)
def test_tiny_wrong_values_are_refused_within_the_cap(api, path, start, unit, end):
    fitting, path = (LIMIT["max_body_values"] - 100) // values_in(unit), f"{api.new_pool()}/{path}"
    assert api.post(path, data=start + unit * fitting + end).status_code == 422
    most = (LIMIT["max_body_bytes"] - 100) // len(unit)
    assert_names(api.post(path, data=start + unit * most + end).json(), "max_body_values")


@slow.BREAKS
def test_a_body_of_as_many_tiny_items_as_are_allowed_is_stored_within_the_cap(api):
    count = (LIMIT["max_body_values"] - 100) // values_in(unit := b'{"vector":[1],"label":"a"},')
    body = b'{"items":[' + (unit * count)[:-1] + b"]}"
    assert api.result(f"{api.new_pool()}/items", data=body)["added"] == count


@slow.BREAKS
def test_punctuation_in_texts_is_no_value_and_a_page_of_long_texts_ends_early(api):
    text = ('{\\"' + "{" * 97) * 10_000
    pool = api.new_pool([{"id": str(i), "vector": [i], "text": text} for i in range(20)])
    batch = api.result(f"{pool}/batches", {"size": 10, "strategy": "random"})
    for query in ({}, {"state": "unlabelled"}):
        assert len(api.ok("GET", f"{pool}/items", params=query)["results"]) == 16
        assert [item["text"] for item in api.all(f"{pool}/items", **query)] == [text] * 20
    assert len(api.all(f"/v1/batches/{batch['id']}/items")) == 10
