"""A stand-in for Hugging Face's hub on loopback, and the command line pointed at it."""

import hashlib
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REFUSALS = {
    "gated": (401, {"X-Error-Code": "GatedRepo"}),
    "pending": (403, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Your request is awaiting a review."}),
    "busy": (429, {"Retry-After": "0"}),
    "absent": (404, {"X-Error-Code": "EntryNotFound"}),
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.answer(("gated", "pending", "busy"))

    def do_GET(self):
        if data := self.answer(("gated", "pending", "busy", "cut", "garbled")):
            self.server.fetched.append(self.path)
            self.wfile.write(data)

    def answer(self, faults):
        data = self.server.files.get(self.path.partition("?")[0])
        due = [
            queue for part, queue in self.server.faults.items() if part in self.path and queue and queue[0] in faults
        ]
        fault = "absent" if data is None else due[0].pop(0) if due else None
        data = b"" if fault in REFUSALS else data
        status, headers = REFUSALS.get(
            fault, (200, {"X-Repo-Commit": self.server.commit, "ETag": hashlib.sha256(data).hexdigest()})
        )
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        return {"cut": data[:100], "garbled": data[::-1]}.get(fault, data)


@contextmanager
def serving(files, home, commit="c" * 40):
    """`faults` maps part of a path to what goes wrong with its next requests."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files = files
    server.commit = commit
    server.fetched = []
    server.faults = {}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("HF_", "TEXBENDER_")) and "proxy" not in k.lower()
    }
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(home)}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "CUDA_VISIBLE_DEVICES": ""}

    def run(*arguments, **extra):
        command = [sys.executable, "-m", "texbender", *map(str, arguments)]
        done = subprocess.run(command, env=environment | extra, capture_output=True, text=True, timeout=400)
        assert "Traceback" not in done.stderr
        return done

    server.run = run
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
