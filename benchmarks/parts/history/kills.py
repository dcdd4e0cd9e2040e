"""A front end is killed again and again while eight clients score, with a webhook for each flag."""

import argparse
import base64
import secrets

import psutil

from parts import servers
from support import kills
from support.processes import eventually
from support.receiver import Receiver


def run(arguments: argparse.Namespace, database_url: str | None) -> dict:
    count = 3 if arguments.quick else 20
    ages: dict[str, float] = {}
    with servers.cluster(arguments) as cluster, Receiver() as receiver:
        cluster.redis()
        cluster.worker("--lane", "live")
        secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        env = {"OODFLOW_WEBHOOK_URL": receiver.url, "OODFLOW_WEBHOOK_SECRET": secret}
        server = cluster.serve(env=env | {"OODFLOW_DATABASE_URL": database_url or ""}).wait()
        clients = kills.Clients(server)
        for _ in range(count):
            ages |= clients.score_until_killed(clients=8, seconds=2)
            server.start()
            server.wait()
        found = kills.recorded(server)
        eventually(lambda: "oodflow_webhook_waiting_events 0.0" in server.http.get("/metrics").text, 300)
    names = {name for name, _ in found}
    flags = {name for name, verdict in found if verdict == "ood"}
    return {
        "kills": count,
        "answered": len(ages),
        "answered_over_a_second_before_a_kill": len(clients.promised),
        "of_those_missing": sum(each not in found for each in clients.promised.items()),
        "found_twice": sum(times > 1 for times in found.values()),
        "oldest_lost_answer_seconds": max((age for name, age in ages.items() if name not in names), default=0.0),
        "flags_recorded": len(flags),
        "flags_not_received": len(flags - kills.flags_received(receiver).keys()),
        "load_average": psutil.getloadavg()[0],
    }
