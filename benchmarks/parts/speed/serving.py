"""32 clients with one small image a request: `oodflow serve` beside the best of several LitServe settings."""

import argparse
import base64
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import torch

from parts import bench, servers
from parts.speed import load
from support.pictures import encoded
from support.processes import Cluster, free_port

_CLIENTS = 32
_FIRST_SETTINGS = {"batch": 32, "wait": 0.002, "workers": 1, "zmq": False, "spin": False, "all_threads": True}
_CHANGES = (
    {"zmq": True},
    {"all_threads": False},
    {"spin": True},
    {"wait": 0.02},
    {"batch": 16},
    {"workers": 2, "all_threads": False, "batch": 16},
)
"""Each is kept if it helps."""


def run(arguments: argparse.Namespace) -> dict:
    images = [encoded(frame[..., 0]) for frame in bench.fashion_test(arguments, 1000)]
    bodies = [json.dumps({"image": base64.b64encode(image).decode()}).encode() for image in images]
    count, best, best_rate = 500 if arguments.quick else 2000, _FIRST_SETTINGS, 0.0
    for change in ({}, *(() if arguments.quick else _CHANGES)):
        with servers.cluster(arguments) as cluster:
            rate = _litserve(cluster, arguments.device, settings := best | change, bodies)(count).rate
        bench.say("LitServe", settings | {"a_second": rate})
        if rate > best_rate:
            best, best_rate = settings, rate
    with servers.cluster(arguments) as cluster:
        ours = partial(load.score, cluster.serve().wait().port, "demo", images, _CLIENTS)
        ours(count)
        sides = {"oodflow": ours, "litserve": _litserve(cluster, arguments.device, best, bodies)}
        loads = dict.fromkeys(sides, load.NO_LOAD)
        for _ in range(1 if arguments.quick else 12):
            for name, send in sides.items():
                loads[name] += send(count)
    figures = {name: found.figures() for name, found in loads.items()}
    return {"ratio": loads["oodflow"].rate / loads["litserve"].rate, **figures, "litserve_settings": best}


def _litserve(cluster: Cluster, device: str, settings: dict, bodies: list[bytes]) -> Callable[[int], load.Load]:
    """Started and warm."""
    given = json.dumps(settings | {"port": (port := free_port()), "device": device})
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads() if settings["all_threads"] else 1)}
    env = threads | ({} if settings["spin"] else {"OMP_WAIT_POLICY": "PASSIVE"})
    script = Path(__file__).with_name("litserve_app.py")
    server = cluster.run(sys.executable, "-P", script, given, port=port, env=env).wait("/health")
    processes = [psutil.Process(server.popen.pid), *server.children()]

    def send(count: int) -> load.Load:
        for process in processes:
            process.resume()
        found = load.post(port, "/predict", bodies, _CLIENTS, count, "application/json")
        for process in processes:
            process.suspend()  # it polls when idle, which would slow the other side
        return found

    send(500)
    return send
