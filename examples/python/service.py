"""A service that shares a rate limit, a circuit and a bulkhead with its fleet, through the sidecar.

It needs only Python's standard library. Its policies are in switchgear.yaml.
"""

import json
import math
import os
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIDECAR_PORT = int(os.environ.get("SIDECAR_PORT", "7422"))


class Refused(Exception):
    """The sidecar said no. `code` is its reason, such as CIRCUIT_OPEN."""

    def __init__(self, status: int, code: str, retry_after=None):
        super().__init__(code)
        self.status, self.code, self.retry_after = status, code, retry_after


def sidecar(method: str, path: str, body=None) -> tuple[int, bytes]:
    """Gives the status and body of an answer, or raises Refused if the sidecar itself turned the request down."""
    with closing(HTTPConnection("127.0.0.1", SIDECAR_PORT, timeout=30)) as connection:
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            content = response.read()
        except OSError as error:
            raise Refused(503, "SIDECAR_UNREACHABLE") from error
    if code := response.getheader("Switchgear-Refusal"):
        raise Refused(response.status, code, response.getheader("Retry-After"))
    return response.status, content


def decide(path: str, **fields) -> dict:
    status, content = sidecar("POST", f"/v1/{path}", json.dumps(fields))
    answer = json.loads(content)
    if status != 200:
        raise Refused(status, answer["error"]["code"])
    return answer


def take(limiter: str, subject: str) -> None:
    decision = decide(f"limiters/{limiter}/take", subject=subject)
    if not decision["allowed"]:
        wait_ms = decision["retryAfterMs"]
        raise Refused(429, "RATE_LIMITED", wait_ms and math.ceil(wait_ms / 1000))


@contextmanager
def permit(bulkhead: str):
    """Holds a permit, and renews it meanwhile. Yields an event that is set if the permit is lost."""
    granted = decide(f"bulkheads/{bulkhead}/acquire")
    done, lost = threading.Event(), threading.Event()

    def renew() -> None:
        try:
            while not done.wait(granted["leaseMs"] / 3000):
                decide(f"permits/{granted['permit']}/renew")
        except Refused:
            lost.set()

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield lost
    finally:
        done.set()
        # A permit that cannot be released ends with its lease.
        with suppress(Refused):
            decide(f"permits/{granted['permit']}/release")


def export() -> tuple[int, bytes]:
    with permit("exports") as lost:
        for _page in range(10):
            if lost.is_set():
                raise Refused(503, "LEASE_LOST")
            time.sleep(0.1)  # Stands in for the work.
    return 200, b'{"pages": 10}'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            # A real service takes the user from its own authentication.
            take("api", self.headers.get("X-User") or self.client_address[0])
            if self.path.startswith("/products/"):
                self.answer(*sidecar("GET", f"/upstreams/catalog{self.path}"))
            elif self.path == "/export":
                self.answer(*export())
            else:
                self.answer(404, b'{"error": "NOT_FOUND"}')
        except Refused as refusal:
            self.answer(refusal.status, json.dumps({"error": refusal.code}).encode(), refusal.retry_after)

    def answer(self, status: int, content: bytes, retry_after=None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "3000"))), Handler)
    print(f"Listening at http://127.0.0.1:{server.server_port}", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()
