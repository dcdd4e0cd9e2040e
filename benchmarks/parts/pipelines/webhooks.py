"""Every request is flagged, so each makes an event. The receiver runs, is stopped, hangs, and runs again."""

import argparse
import base64
import secrets
import socket
from contextlib import nullcontext

from standardwebhooks import Webhook

from parts import servers
from parts.speed import load
from support.pictures import STRANGE
from support.processes import eventually
from support.receiver import Receiver


def run(arguments: argparse.Namespace) -> dict:
    receiver, secret = Receiver(), "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    env = {"OODFLOW_WEBHOOK_URL": receiver.url, "OODFLOW_WEBHOOK_SECRET": secret, "OODFLOW_WEBHOOK_EVENTS": "flagged"}
    states = {
        "running": lambda: receiver,
        "stopped": nullcontext,
        "hanging": lambda: socket.create_server(("127.0.0.1", receiver.port)),
    }
    count, loads, events = 50 if arguments.quick else 200, dict.fromkeys(["no webhook", *states], load.NO_LOAD), []
    with servers.cluster(arguments) as cluster:
        plain, hooked = cluster.serve().wait(), cluster.serve(env=env).wait()
        for _ in range(1 if arguments.quick else 3):
            loads["no webhook"] += load.score(plain.port, "demo", [STRANGE], 1, count)
            for state, entered in states.items():
                with entered():
                    loads[state] += load.score(hooked.port, "demo", [STRANGE], 1, count)
            with receiver:
                eventually(lambda: not hooked.metric("oodflow_webhook_waiting_events"))
            events += [
                Webhook(secret).verify(body, headers) for _, headers, body, _ in receiver.requests[len(events) :]
            ]
    return {
        "flagged": sum(len(loads[state].latencies) for state in states),
        "received_and_verified": len(events),
        "distinct": len({event["data"]["request_id"] for event in events}),
        **{state: found.figures() for state, found in loads.items()},
    }
