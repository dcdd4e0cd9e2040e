"""Two front ends, of which one records nothing, take turns under the same load."""

import argparse
import statistics
import sys

import psutil

from oodflow.store import PACKAGED
from parts import servers
from parts.speed import load
from support.processes import Server, free_port

_CLIENTS = 32
_WITHOUT_RECORDING = """
from oodflow_cli.main import main
from oodflow_service.history.facade import History
from oodflow_service.live import dispatcher

Scoring = dispatcher.Scoring
dispatcher.Scoring = lambda **fields: Scoring(**fields | {"samples": False})
History.start = History.record = lambda *_: None
main()
"""


def run(arguments: argparse.Namespace, database_url: str | None) -> dict:
    normal = [path.read_bytes() for path in sorted((PACKAGED / "samples").glob("normal-*"))]
    images = [*normal * 25, (PACKAGED / "samples" / "strange-digit.png").read_bytes()]
    rounds, requests = (3, 1000) if arguments.quick else (15, 3000)
    with servers.cluster(arguments) as cluster:
        port = free_port()
        pair = {
            "without": cluster.run(sys.executable, "-c", _WITHOUT_RECORDING, "serve", "--port", port, port=port).wait(),
            "with": cluster.serve(env={"OODFLOW_DATABASE_URL": database_url or ""}).wait(),
        }
        rates: dict[str, list[float]] = {name: [] for name in pair}
        seconds: dict[str, list[float]] = {name: [] for name in pair}
        for server in pair.values():
            load.score(server.port, "demo", images, _CLIENTS, 500)
        for number in range(rounds):
            for name in sorted(pair, reverse=number % 2 == 1):
                before = _processor_seconds(pair[name])
                rates[name].append(load.score(pair[name].port, "demo", images, _CLIENTS, requests).rate)
                seconds[name].append(_processor_seconds(pair[name]) - before)
        recorded = pair["with"].http.get("/v1/results?limit=1").json()["results"][0]["id"]
    assert recorded == 500 + rounds * requests
    losses = sorted(1 - own / other for own, other in zip(rates["with"], rates["without"], strict=True))
    return {
        "a_second": {name: statistics.median(each) for name, each in rates.items()},
        "throughput_lost": statistics.median(losses),
        "throughput_lost_quartiles": [losses[len(losses) // 4], losses[-1 - len(losses) // 4]],
        "processor_ms_an_image": {name: 1000 * statistics.median(each) / requests for name, each in seconds.items()},
        "load_average": psutil.getloadavg()[0],
    }


def _processor_seconds(server: Server) -> float:
    """Of a front end and its worker. PostgreSQL's own are not among them."""
    return sum(sum(each.cpu_times()[:2]) for each in [psutil.Process(server.popen.pid), *server.children()])
