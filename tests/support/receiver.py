"""A small HTTP server on loopback that records what it is sent, and can be stopped and started again."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.processes import free_port


class Receiver:
    def __init__(self, answer=lambda body: (204, {}, b"")):
        """`answer` gives a status, headers and a body."""
        self.port = free_port()
        self.answer = answer
        self.requests = []
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, headers, answer = receiver.answer(body)
                receiver.requests.append((time.monotonic(), dict(self.headers), body, status))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
