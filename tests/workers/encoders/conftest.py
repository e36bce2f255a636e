import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants

COMMIT = "a" * 40


class _Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        files, path = self.server.files, urlsplit(self.path).path
        self.server.asked.append(path)
        commit = next((one for one in self.server.older if one in path), COMMIT)
        files = self.server.older.get(commit, files)
        if "/resolve/" in path:
            body = files[path.split("/", 5)[5]]
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": name, "size": len(files[name]), "oid": COMMIT} for name in files
            ]
            body = json.dumps(listed).encode()
        else:
            body = json.dumps({"id": "some/model", "sha": commit}).encode()
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the hub, with an empty cache. Every model has the given files, and `older` ones by commit."""

    @contextmanager
    def serving(files, status=200, older=None):
        with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
            server.files, server.status, server.asked, server.older = files, status, [], older or {}
            url = f"http://127.0.0.1:{server.server_port}"
            template = url + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr(constants, "ENDPOINT", url)
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
            monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                yield server
            finally:
                server.shutdown()

    return serving
