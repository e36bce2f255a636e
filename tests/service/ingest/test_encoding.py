"""Texts, images and tables, from upload to batch."""

import base64
import io
import sqlite3
import zipfile
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

from tests.support import slow
from tests.support.data import export, ids, label
from tests.support.receiver import Receiver
from tests.support.servers import Host, until
from workers.pool_data.encoding import in_turn

TOPICS = {"food": ["bread", "soup", "cheese", "rice"], "sport": ["tennis", "football", "rugby", "golf"]}


def texts(n):
    rng = np.random.default_rng(0)
    truth = {str(i): list(TOPICS)[i % 2] for i in range(n)}
    return [
        {"id": i, "text": f"{' and '.join(rng.choice(TOPICS[topic], 3))} {i}"} for i, topic in truth.items()
    ], truth


def picture(i):
    noise = np.random.default_rng(i).integers(60, size=(24, 24, 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(noise + np.array([190, 0, 0] if i % 2 else [0, 0, 190], np.uint8)).save(buffer, "PNG")
    return buffer.getvalue()


def learns(api, pool, truth, labelled=8):
    label(api, pool, truth, list(truth)[:labelled])
    api.result(f"{pool}/models")
    return np.mean([record["label"] == truth[i] for i, record in export(api, pool).items()]) > 0.9


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("encoding"), FIRST_SAMPLE=2500, LEASE_SECONDS=3) as running:
        yield running


def test_a_lexical_pool_learns_from_texts_that_come_bit_by_bit(api):
    items, truth = texts(80)
    pool = api.new_pool(items[:1], features={"text": "lexical"})
    for part in (items[1:75], items[75:]):
        api.result(f"{pool}/items", {"items": part})
    assert learns(api, pool, truth)
    assert api.patch(pool, json={"features": {"text": "embedding"}}).status_code == 409


def test_a_mixed_table_is_learned_and_shown(api):
    rows = [f"{i};{'' if i % 7 == 0 else f'{i % 2},5'};{['red', 'blue'][i % 2]}" for i in range(40)]
    pool = api.new_pool()
    result = api.result(f"{pool}/items", files={"file": ("t.csv", "\n".join(["id;size;colour", *rows]))})
    assert result["file"]["delimiter"] == ";"
    assert learns(api, pool, {str(i): str(i % 2) for i in range(40)})
    assert "colour" in api.result(f"{pool}/batches", {"size": 1})["items"][0]["data"]


def test_a_broken_image_fails_the_upload_by_name_or_is_left_out(api):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("red/bad.png", picture(1)[:60])
        for i in range(20):
            archive.writestr(f"{['blue', 'red'][i % 2]}/{i}.png", picture(i))
    pool, files = api.new_pool(), {"file": ("photos.zip", buffer.getvalue())}
    assert "red/bad.png" in api.job(f"{pool}/items", files=files)["error"]["detail"]
    result = api.result(f"{pool}/items", files=files, data={"skip_broken": "true", "folder_labels": "true"})
    assert (result["added"], [entry["id"] for entry in result["left_out"]]) == (20, ["red/bad.png"])
    assert api.ok("GET", pool)["counts"]["labelled"] == 20
    assert api.get(api.ok("GET", f"{pool}/items/red/3.png")["image"]).content == picture(3)


def test_an_image_that_was_left_out_is_neither_listed_nor_counted_as_unread(api):
    contents = [b"no image", b"nor this", *map(picture, range(4))]
    items = [
        {"id": id, "image": f"data:image/png;base64,{base64.b64encode(one).decode()}"}
        for id, one in enumerate(contents)
    ]
    pool = api.new_pool(features={"image": "classic"})
    assert api.result(f"{pool}/items", {"items": items, "skip_broken": True})["added"] == 4
    api.ok("DELETE", f"{pool}/items/5")
    api.ok("POST", f"{pool}/labels", {"labels": [{"id": "2", "label": "red"}]})
    batch = api.result(f"{pool}/recall-checks", {"class": "red"})
    [check] = api.ok("GET", f"{pool}/recall-checks")["results"]
    assert (check["unread"], batch["size"]) == (2, len(batch["items"]))
    page = api.ok("GET", f"{pool}/items", params={"state": "unlabelled", "limit": 2})
    assert ([item["id"] for item in page["results"]], page["next"]) == (["3", "4"], None)


def test_images_in_data_urls_are_learned(api):
    urls = ["data:image/png;base64," + base64.b64encode(picture(i)).decode() for i in range(20)]
    pool = api.new_pool([{"id": i, "image": url} for i, url in enumerate(urls)])
    assert learns(api, pool, {str(i): str(i % 2) for i in range(20)})


@slow.BREAKS
def test_encoding_resumes_after_a_crash_and_gives_a_first_batch_from_a_sample(host):
    api, (items, truth) = host.api, texts(7500)
    pool = api.new_pool()
    upload = api.ok("POST", f"{pool}/items", {"items": items})
    first = api.ok("POST", f"{pool}/batches", {"size": 5})
    until(lambda: api.ok("GET", f"/v1/jobs/{upload['id']}")["progress"] > 0.3, 120)
    for process in host.processes("workers.app ingest")[0].children():
        process.kill()
    encoded_before = list((host.folder / "data/blobs").rglob("arrays.json"))
    assert api.wait(upload)["result"]["encoding"] == 5000
    first = api.wait(first)["result"]
    assert "random sample" in first["notes"][0]
    until(lambda: not api.ok("GET", pool)["counts"]["encoding"], 200)
    with sqlite3.connect(host.folder / "data/nextbatch.db") as db:
        kept = dict(db.execute("SELECT blob, size FROM segments"))
    assert sum(kept.values()) == 7500
    assert any(file.parent.match(blob) for file in encoded_before for blob in kept)
    rest = api.result(f"{pool}/batches", {"size": 7500, "strategy": "random"})
    assert (sorted(ids(first) + ids(rest)), learns(api, pool, truth)) == (sorted(truth), True)


@slow.BREAKS
def test_images_by_url_outlast_an_outage_and_a_skipped_one_can_be_tried_again(tmp_path):
    down = set(range(12))

    class Pictures(BaseHTTPRequestHandler):
        def do_GET(self):
            number = int(self.path[1:])
            self.send_response(503 if number in down else 200)
            self.end_headers()
            self.wfile.write(picture(number))

    with Receiver(Pictures) as site, Host(tmp_path, FIRST_SAMPLE=30) as host:
        api, pool = host.api, host.api.new_pool()
        items = [{"id": i, "image": f"http://127.0.0.1:{site.server_port}/{i}"} for i in range(12)]
        upload = api.ok("POST", f"{pool}/items", {"items": items, "skip_broken": True})
        until(lambda: "could be fetched" in (api.ok("GET", f"/v1/jobs/{upload['id']}")["waiting_for"] or ""))
        late = int(in_turn(np.arange(12), [])[-1])
        down.intersection_update([late])
        assert api.wait(upload)["result"]["added"] == 12
        until(lambda: api.ok("GET", pool)["counts"]["skipped"] == 1)
        down.clear()
        api.ok("DELETE", f"{pool}/labels/{late}")
        until(lambda: not api.ok("GET", pool)["counts"]["encoding"])
        assert len(api.result(f"{pool}/batches", {"size": 12})["items"]) == 12


@slow.BREAKS
def test_a_model_that_cannot_be_loaded_fails_the_job_with_the_remedy(tmp_path):
    with Host(tmp_path, TEXT_MODEL=tmp_path) as host:
        pool = host.api.new_pool()
        job = host.api.job(f"{pool}/items", {"items": texts(4)[0]})
        assert (job["attempts"], "lexical" in job["error"]["detail"]) == (1, True)
        host.api.ok("PATCH", pool, {"features": {"text": "lexical"}})
        assert host.api.result(f"/v1/jobs/{job['id']}/retry")["added"] == 4
