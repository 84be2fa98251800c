"""How many requests a second `pipe serve` answers on loopback: serving.py [SECONDS [CONNECTIONS]]

Each request is one row of six detectors, on a connection that is kept open and waits for each answer. Every answer is
checked against the table of `fuse.apply`. The client is this one process, and shares the machine with the server.
"""

import csv
import json
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from measure import PIPE, row, run

AIM = 5_000
DETECTORS = "abcdef"
METHODS = ["rank", "logistic"]
MANIFEST = """
stage.join = { uses = "score.table", inputs.scores = "generate.scores" }
[stage.generate]
uses = "score.generate"
with = { rows = 70000, detectors = { a = 3, b = 2.5, c = 2, d = 1.5, e = 1, f = 0.5 } }
[stage.fit]
uses = "fuse.fit"
inputs.table = "join.table"
with.method = "METHOD"
[stage.apply]
uses = "fuse.apply"
inputs = { table = "join.table", constants = "fit.constants" }
[stage.metrics]
uses = "score.metrics"
inputs.table = "apply.table"
[stage.decision]
uses = "seal"
inputs.report = "metrics.report"
gates.separates.check = "report.detectors.fused.auroc > 0.9"
"""


@dataclass(frozen=True)
class Request:
    message: bytes
    probability: float


@dataclass
class Exchange:
    """A request that is under way."""

    request: Request
    began: float
    received: bytes = b""

    def is_answered(self) -> bool:
        head, _, body = self.received.partition(b"\r\n\r\n")
        if not body.endswith(b"\n"):
            return False
        if not head.startswith(b"HTTP/1.1 200") or json.loads(body)["probability"] != self.request.probability:
            raise RuntimeError(f"a wrong answer: {self.received!r}")
        return True


def requests(table: Path) -> list[Request]:
    made = []
    with table.open() as file:
        for cells in islice(csv.DictReader(file), 10_000):
            body = json.dumps({"scores": {name: float(cells[name]) for name in DETECTORS}})
            head = f"POST /score HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
            made.append(Request((head + body).encode(), float(cells["probability"])))
    return made


@contextmanager
def served(folder: Path, seal: str) -> Iterator[int]:
    """Gives the port."""
    command = [PIPE, "serve", seal, "fit.constants"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield int(server.stdout.readline().rsplit(":", 1)[1])
        finally:
            server.terminate()


def latencies(port: int, waiting: Iterator[Request], seconds: float, connections: int) -> list[float]:
    """Of each request that was answered in the time."""
    under_way: dict[socket.socket, Exchange] = {}

    def ask(connection: socket.socket) -> None:
        under_way[connection] = Exchange(next(waiting), time.perf_counter())
        connection.sendall(under_way[connection].request.message)

    times, end = [], time.perf_counter() + seconds
    with selectors.DefaultSelector() as selector:
        for _ in range(connections):
            connection = socket.create_connection(("127.0.0.1", port))
            selector.register(connection, selectors.EVENT_READ, connection)
            ask(connection)
        while (left := end - time.perf_counter()) > 0:
            for key, _ in selector.select(left):
                exchange, piece = under_way[key.data], key.data.recv(1 << 16)
                if not piece:
                    raise RuntimeError("the server closed a connection")
                exchange.received += piece
                if exchange.is_answered():
                    times.append(time.perf_counter() - exchange.began)
                    ask(key.data)
    for connection in under_way:
        connection.close()
    return times


def main() -> None:
    seconds, connections = map(int, [*sys.argv[1:], *["10", "8"][len(sys.argv) - 1 :]])
    row("Method", "Requests a second", "Median", "99th percentile", "Aim")
    row(*["---"] * 5)
    for method in METHODS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "p.toml").write_text(MANIFEST.replace("METHOD", method))
            seal = json.loads(run([PIPE, "run", "p.toml", "--json"], folder).output)["seals"][0]["id"]
            with served(folder, seal) as port:
                times = latencies(port, cycle(requests(folder / "outputs/p/apply/table.csv")), seconds, connections)
        rate, percentiles = len(times) / seconds, statistics.quantiles(times, n=100)
        waits = (f"{1000 * percentiles[at]:.2f} ms" for at in (49, 98))
        row(method, f"{rate:,.0f}", *waits, f"{AIM:,}: {'met' if rate >= AIM else 'missed'}")


if __name__ == "__main__":
    main()
