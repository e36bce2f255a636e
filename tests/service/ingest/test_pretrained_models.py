"""Which models encode a pool, who may name them, and that a pool keeps them."""

import base64
import io
import json
import sqlite3

import numpy as np
import pytest

from schemas.settings import Settings
from service.base.images import decode
from tests.service.ops.scenes import new_workspace
from tests.support import slow
from tests.workers.encoders.pictures import saved, stripes
from tests.workers.encoders.test_text import exported
from workers.encoders.deep import load_image_embedder
from workers.encoders.hub import model_files
from workers.encoders.text import embed_texts

DEFAULT = Settings()
ENGLISH = ["My card has not arrived", "Where is the nearest branch?"]
CHINESE = ["我的卡还没到", "最近的分行在哪里"]
PHOTO = saved(stripes(size=(320, 256)))
IMAGE = "data:image/png;base64," + base64.b64encode(PHOTO).decode()


@pytest.fixture
def server(hosts):
    return hosts("sqlite")


def items(texts, **more):
    return [{"id": text, "text": text, **more} for text in texts]


def database(server):
    return sqlite3.connect(server.folder / "data/nextbatch.db", timeout=30)


def newest_views(server, pool):
    query = (
        "SELECT blob, content FROM segments JOIN pools ON pools.id = segments.pool_id "
        "LEFT JOIN blobs ON key = blob WHERE name = ? ORDER BY segments.id DESC"
    )
    blob, content = database(server).execute(query, [pool.split("/")[-1]]).fetchone()
    if content:
        file = io.BytesIO(content)
        return {name.removeprefix("view:"): np.load(file) for name in json.loads(file.readline())}
    folder = server.folder / "data/blobs" / blob
    names = json.loads((folder / "arrays.json").read_text())
    return {name.removeprefix("view:"): np.load(folder / f"{at}.npy") for at, name in enumerate(names)}


@slow.INSTALLS
def test_the_first_upload_chooses_the_model_by_its_language_for_good(server, api):
    pool = api.new_pool()
    assert api.ok("GET", pool)["encoders"] is None
    assert DEFAULT.multilingual_model in api.result(f"{pool}/items", {"items": items(CHINESE)})["notes"][0]
    assert not api.result(f"{pool}/items", {"items": items(ENGLISH)})["notes"]
    assert api.ok("GET", pool)["encoders"]["text_model"] == DEFAULT.multilingual_model
    [shape] = (
        database(server).execute("SELECT shape FROM pools WHERE name = ?", [pool.split("/")[-1]]).fetchone()
    )
    model = DEFAULT.multilingual_model
    assert json.loads(shape)["commits"] == {model: model_files(model).revision}
    wanted = embed_texts(ENGLISH, DEFAULT.multilingual_model)
    np.testing.assert_allclose(newest_views(server, pool)["embedding"], wanted, atol=1e-3)


def test_a_language_that_no_model_knows_is_left_to_words_and_characters(api):
    pool = api.new_pool()
    result = api.result(f"{pool}/items", {"items": items(["Nire txartela oraindik ez da etxera iritsi"])})
    assert "words and characters alone" in result["notes"][0]
    api.result(f"{pool}/items", {"items": items(ENGLISH)})
    assert api.ok("GET", pool)["encoders"]["text_model"] is None
    assert len(api.result(f"{pool}/batches", {"size": 3})["items"]) == 3


def test_a_named_model_and_prompt_are_used_whatever_the_language(server, api, tmp_path):
    named = {"text_model": exported(tmp_path, {"pooling_mode": "cls"}), "text_prompt": "query: "}
    pool = api.new_pool(items(CHINESE), features=named)
    assert api.ok("GET", pool)["encoders"] == named | {"image_model": None}
    wanted = embed_texts(CHINESE, *named.values())
    np.testing.assert_allclose(newest_views(server, pool)["embedding"], wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("features", "model", "columns"), [({}, DEFAULT.image_model, 768), ({"image": "classic"}, None, None)]
)
def test_images_get_the_deep_view_unless_the_pool_is_classic(api, features, model, columns):
    pool = api.ok("GET", api.new_pool([{"id": 1, "image": IMAGE}], features=features))
    assert (pool["encoders"]["image_model"], pool["views"].get("deep")) == (model, columns)


def test_a_pool_of_version_0_1_0_is_encoded_as_it_was(server, api, tmp_path):
    pool, model = api.new_pool(), exported(tmp_path, {"pooling_mode": "cls"})
    shape = {"views": {}, "cells": {}, "text": True, "image": True, "stored_views": {}}
    shape |= {"text_model": model, "image_model": DEFAULT.image_model}
    stored = json.dumps(shape), '{"text": "embedding", "image": "deep"}', pool.split("/")[-1]
    with database(server) as db:
        db.execute("UPDATE pools SET shape = ?, features = ? WHERE name = ?", stored)
    api.result(f"{pool}/items", {"items": items(CHINESE[:1], image=IMAGE)})
    views, network = newest_views(server, pool), load_image_embedder(DEFAULT.image_model, 1)
    np.testing.assert_allclose(views["embedding"], embed_texts(CHINESE[:1], DEFAULT.text_model), atol=1e-3)
    np.testing.assert_allclose(views["deep"], network.embed([network.pixels(decode(PHOTO))]), atol=1e-3)


def test_a_change_keeps_the_features_that_it_leaves_out(api):
    pool = api.new_pool(features={"text_model": "a/b", "image": "classic"})

    def after(**features):
        return list(api.ok("PATCH", pool, {"features": features})["features"].values())

    assert after(text_prompt="q: ") == ["embedding", "classic", "a/b", "q: ", None]
    assert after(text="lexical") == ["lexical", "classic", None, None, None]
    assert after(text_model="c/d", image_model="e/f") == ["embedding", "deep", "c/d", None, "e/f"]


@pytest.mark.parametrize(
    "features",
    [
        {"text_model": "models"},
        {"text_model": "./a/b"},
        {"image_model": "/models/../etc"},
        {"text_model": "sentence-transformers/.."},
        {"text_model": "a/b", "text": "lexical"},
        {"image_model": "a/b", "image": "classic"},
    ],
)
def test_unclear_choices_are_refused(api, features):
    assert api.post("/v1/pools", json={"name": "unclear", "features": features}).status_code == 422


def test_a_workspace_names_only_the_models_that_the_operator_allows(server, tmp_path):
    tenant = new_workspace(server)[1]
    pool = tenant.new_pool(
        features={"text_model": "intfloat/e5-small-v2", "image_model": DEFAULT.image_model}
    )
    for field, name in [("text_model", str(tmp_path)), ("image_model", "/none"), ("text_model", "some/body")]:
        features = {"features": {field: name}}
        for reply in (
            tenant.post("/v1/pools", json={"name": "own"} | features),
            tenant.patch(pool, json=features),
        ):
            assert (reply.status_code, reply.json()["field"]) == (403, f"features.{field}")


def test_only_a_pattern_for_folders_allows_a_folder():
    allows = Settings(allow_models="*, /models/*").allows_model
    assert [allows(name) for name in ("some/body", "/models/mine", "/home/mine")] == [True, True, False]
