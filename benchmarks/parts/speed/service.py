"""What a running service costs: start-up, latency, memory, and the load on Redis."""

import argparse
import subprocess
import time
from functools import partial

from oodflow import Store
from parts import servers
from parts.speed import load, photographs
from parts.speed.timing import in_turns, seconds
from support.pictures import NORMAL, zipped
from support.processes import OODFLOW, Server, eventually

_JOB_COPIES = 10


def run(arguments: argparse.Namespace) -> dict:
    default = photographs.detector(arguments, photographs.FULL_HD, "default")
    name = default.name
    frames = [file.read_bytes() for file in photographs.fresh(arguments.cache, photographs.FULL_HD)]
    scale = 10 if arguments.quick else 1
    traffic = {"demo": ("demo", [NORMAL], 1, 1000 // scale), "default": (name, frames, 1, 100 // scale)}
    figures = in_turns({"help_seconds": partial(subprocess.check_output, [*OODFLOW, "--help"])}, 3)
    for queue in ("embedded", "rq"):
        with servers.cluster(arguments, name) as cluster:
            redis = cluster.redis().client if queue == "rq" else None
            started = time.perf_counter()
            worker, server = cluster.worker() if redis else None, cluster.serve().wait()
            found = figures[queue] = {"ready_seconds": time.perf_counter() - started}
            for kind, (detector, images, *how) in traffic.items():
                first = load.score(server.port, detector, images, 1, 1).seconds
                before = _cpu_seconds(redis)
                idle = load.score(server.port, detector, images, *how)
                found[kind] = idle.figures() | {"first_seconds": first, "peak_mb": _peaks(server, worker)}
                if redis:  # a worker that gets one image a task, without a pause, is the worst case
                    busy = _cpu_seconds(redis) - before
                    found[kind] |= {"redis_ms_a_task": 1000 * busy / how[-1], "workers_a_redis": idle.seconds / busy}
            found["default_during_a_batch"] = _during_a_batch(server, name, frames, _JOB_COPIES // scale).figures()
            found["peak_mb"] = _peaks(server, worker)
            Store(cluster.store).save(default, name, promote=False)
            found["promotion_seconds"] = seconds(partial(server.http.post, f"/v1/detectors/{name}@2/promote"))
            found["first_seconds_after_it"] = load.score(server.port, name, frames, 1, 1).seconds
    return figures


def _cpu_seconds(redis: object) -> float:
    used = redis.info("cpu") if redis else {}
    return used.get("used_cpu_sys", 0) + used.get("used_cpu_user", 0)


def _peaks(server: Server, worker: object) -> dict[str, float]:
    processes = {"front_end": server.popen} | {child.cmdline()[-1]: child for child in (worker or server).children()}
    return {name: servers.peak_megabytes(process.pid) for name, process in processes.items()}


def _during_a_batch(server: Server, detector: str, frames: list[bytes], copies: int) -> load.Load:
    files = {f"{index}.jpg": frame for index, frame in enumerate(frames * (1 + copies))}
    job, found = server.submit({"frames.zip": zipped(files)}, detector).json()["id"], load.NO_LOAD
    eventually(lambda: server.job(job)["progress"]["done"])
    while "finished" not in server.job(job):
        found += load.score(server.port, detector, frames, 1, 1)
        time.sleep(0.3)
    return found
