import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Receiver(ThreadingHTTPServer):
    """A webhook receiver on the loopback address.

    It answers 204, unless `script` holds a status, a (status, headers) pair or a function of the handler.
    """

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), handler or _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.calls, self.script = [], []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def events(self, type_):
        return [call.event for call in self.calls if call.event["type"] == type_]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        step = self.server.script.pop(0) if self.server.script else 204
        self.server.calls.append(
            SimpleNamespace(path=self.path, body=body, headers=headers, event=json.loads(body))
        )
        if callable(step):
            step(self)
            return
        status, extra = step if isinstance(step, tuple) else (step, {})
        self.send_response(status)
        for name, value in extra.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
