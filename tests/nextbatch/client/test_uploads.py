import io
import tracemalloc
import zipfile

import pytest

from nextbatch.client import uploads
from tests.nextbatch.cli.files import photo


def test_a_folder_is_zipped_to_the_same_bytes_on_each_try(tmp_path):
    photo(tmp_path / "a/b.png", "red")
    source = uploads.source_of(tmp_path, print)
    first = b"".join(source.blocks())
    assert b"".join(source.blocks()) == first
    assert zipfile.ZipFile(io.BytesIO(first)).read("a/b.png") == (tmp_path / "a/b.png").read_bytes()


@pytest.mark.parametrize("path", [".", "large.png"])
def test_an_upload_is_never_in_memory_whole(tmp_path, path):
    with (tmp_path / "large.png").open("wb") as file:
        file.truncate(64 * 2**20)
    source = uploads.source_of(tmp_path / path, print)
    tracemalloc.start()
    sent = sum(map(len, source.blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sent >= 64 * 2**20 > 8 * peak


def test_a_server_s_files_are_not_taken_for_texts(tmp_path):
    ours = ["nextbatch-data/api-key", "nextbatch-data/blobs/1", "monday/nextbatch.db", "monday/origin"]
    for name in ["a.txt", "mail/1", "mail/2", "scratch/api-key", *ours]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("words")
    archive = io.BytesIO(b"".join(uploads.source_of(tmp_path, print).blocks()))
    assert zipfile.ZipFile(archive).namelist() == ["a.txt", "mail/1", "mail/2"]
