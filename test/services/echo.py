"""A host service in another language. It answers each request with what it was sent."""

import argparse
import json
import os
import signal
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--token", default=os.environ["API_TOKEN"])
parser.add_argument("--stubborn", action="store_true", help="ignore SIGTERM, and have a child")
args = parser.parse_args()

TOOLS = [
    {"name": "read_note", "description": "Reads a note.", "endpoint": "GET /notes/{id}"},
    {"name": "purge", "description": "Drops all notes.", "endpoint": "/purge", "method": "POST"},
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == "/healthz":
            return self.reply(200, {"status": "ok"})
        if self.headers.get("Authorization") != f"Bearer {args.token}":
            return self.reply(401, {"error": "unauthorized"})
        if self.path == "/tools.json":
            return self.reply(200, {"tools": TOOLS})
        if self.path == "/openapi.json":
            return self.reply(404, {})
        if self.path == "/crash":
            print("out of ink", file=sys.stderr, flush=True)
            os._exit(9)
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"method": self.command, "path": self.path, "body": body, "headers": headers}
        self.reply(200, {**seen, "port": args.port, "argv": sys.argv[1:], "env": dict(os.environ)})

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


if args.stubborn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "600"])
ThreadingHTTPServer((os.environ["BIND_ADDRESS"], args.port), Handler).serve_forever()
