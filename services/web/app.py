"""The shop's front door."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGES = {"/": {"shop": "open"}, "/health": {"ok": True}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        page = PAGES.get(self.path)
        body = json.dumps(page or {"error": "not found"}).encode()
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
print("listening on port", server.server_port)
server.serve_forever()
