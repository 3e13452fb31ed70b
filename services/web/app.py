"""The shop's front door. Like any web server, it answers an error with a 500 and goes on."""

import json
import logging
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from basket import count_items
from ratings import rating


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        view = count_items if self.path == "/basket" else rating
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, page = 200, view(json.loads(body))
        except Exception:
            logging.exception("POST %s failed", self.path)
            status, page = 500, "something went wrong"
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=3)  # held by mendd: see `listen` in config.toml
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    print("open for business")
    server.serve_forever(poll_interval=0.1)
