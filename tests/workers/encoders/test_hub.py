import shutil

import pytest

from schemas.problem import Refusal
from workers.encoders.hub import model_files
from workers.encoders.text import embed_texts

FILES = {"config.json": b'{"a": 1}', "1_Pooling/config.json": b'{"b": 2}'}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (401, "HF_TOKEN"),
        (403, "denies access"),
        (404, "no such model"),
        (429, "limiting"),
        (503, "is failing"),
    ],
)
def test_each_answer_of_the_hub_is_told_apart(hub, status, words):
    with hub({}, status), pytest.raises(Refusal, match=rf"{words}.*HTTP {status}.*--lexical"):
        embed_texts(["a"], "some/model")


def test_a_hub_that_cannot_be_reached_is_refused_with_the_remedy(hub):
    with hub({}):
        pass
    with pytest.raises(Refusal, match=r"cannot be reached.*Connection refused.*NEXTBATCH_TEXT_MODEL"):
        embed_texts(["a"], "not/downloaded")


def test_a_downloaded_model_is_used_without_asking_the_hub(hub):
    with hub(FILES) as server:
        assert model_files("some/model").config("1_Pooling/config.json") == {"b": 2}
        server.asked.clear()
        again = model_files("some/model")
        assert (again.config("1_Pooling/config.json"), again.config("modules.json")) == ({"b": 2}, {})
        assert not server.asked


def test_a_failed_download_is_not_taken_for_a_file_that_the_model_lacks(hub):
    with hub(FILES) as server:
        model_files("some/model")
        server.status = 403
        with pytest.raises(Exception, match="403"):
            model_files("some/model").config("1_Pooling/config.json")


def test_files_that_came_without_a_list_serve_offline(hub, tmp_path):
    with hub(FILES):
        model_files("some/model")
    shutil.rmtree(tmp_path / "cache/models--some--model/trees")
    assert model_files("some/model").config("config.json") == {"a": 1}


@pytest.mark.parametrize("has_newest", [False, True])
def test_a_commit_gives_its_own_files_whatever_is_newest(hub, has_newest):
    old = "b" * 40
    with hub(FILES, older={old: {"config.json": b'{"a": 0}', "1_Pooling/config.json": b"{}"}}) as server:
        if has_newest:
            assert model_files("some/model").config("1_Pooling/config.json") == {"b": 2}
        for _ in range(2):
            server.asked.clear()
            files = model_files(f"some/model@{old}")
            assert (files.config("config.json"), files.config("1_Pooling/config.json")) == ({"a": 0}, {})
        assert not server.asked
        assert model_files("some/model").config("config.json") == {"a": 1}
