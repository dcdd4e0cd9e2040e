"""Batches and a fit through seeded random kills, freezes and Redis restarts. Nothing may be lost or doubled.

Two front ends and two workers share a Redis. A new batch is submitted whenever fewer than two are unfinished, so every
fault meets work. Each result is compared with that of the same image scored in this process.
"""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from oodflow import Store
from parts import bench
from support.pictures import npy, same_result, scenes
from support.processes import Cluster, eventually

_BATCH_IMAGES, _FIT_IMAGES = 3000, 400
_PAUSE_SECONDS, _FREEZE_SECONDS = (1, 5), (1, 8)
"""Freezes are both shorter and longer than a lease."""


def strike(dice: random.Random, parts: dict[str, list]) -> str:
    kind = dice.choice(["worker", "child", "front end", "Redis"])
    process, action = dice.choice(parts["worker" if kind == "child" else kind]), dice.choice(["kill", "freeze"])
    seconds, victims = dice.uniform(*_FREEZE_SECONDS), [psutil.Process(process.popen.pid)]
    if kind == "child":
        victims = eventually(lambda: [child for worker in parts["worker"] for child in worker.children()])[:1]
    if action == "kill" and kind != "child":
        process.kill()
        process.start()
        return f"kill {kind}"
    with suppress(psutil.NoSuchProcess):
        victims[0].send_signal(signal.SIGKILL if action == "kill" else signal.SIGSTOP)
        if action == "freeze":
            time.sleep(seconds)
            victims[0].send_signal(signal.SIGCONT)
    return f"{action} {kind}"


def submitted(server, route: str, file: bytes, key: str) -> str:
    """As a careful client does: again with the same key, until it is accepted."""

    def attempt() -> str | None:
        return (
            server.http.post(route, files={"files": ("set.npy", file)}, headers={"Idempotency-Key": key})
            .json()
            .get("id")
        )

    return eventually(attempt)


def run(cluster: Cluster, faults: int, seed: int) -> dict:
    images, dice, struck = scenes(_BATCH_IMAGES, seed=1, side=28), random.Random(seed), Counter()
    expected = [result.to_dict() for result in Store(cluster.store).load("demo").score(images)]
    parts = {"Redis": [cluster.redis()], "worker": [cluster.worker("--lane", "bulk") for _ in range(2)]}
    parts["front end"] = [server := cluster.serve(), cluster.serve()]
    fit = submitted(server, "/v1/detectors?name=shop&space=pixel-ae&epochs=5", npy(scenes(_FIT_IMAGES)), "fit")
    batches, faults_during_fit = [], 0
    for _ in range(faults):
        while sum(not (cluster.store / "jobs" / job / "outcome.json").exists() for job in batches) < 2:
            batches.append(submitted(server, "/v1/detectors/demo/jobs", npy(images), str(len(batches))))
        time.sleep(dice.uniform(*_PAUSE_SECONDS))
        faults_during_fit += not (cluster.store / "jobs" / fit / "outcome.json").exists()
        struck[strike(dice, parts)] += 1
    server.wait("/healthz")
    lost = doubled = wrong = 0
    for job in batches:
        results = server.results(job)
        names = Counter(result["filename"] for result in results)
        lost += sum(f"set.npy#{row}" not in names for row in range(_BATCH_IMAGES))
        doubled += len(results) - len(names)
        wrong += sum(not same_result(*pair) for pair in zip(results, expected, strict=False))
    ended = server.ended(fit)
    return {
        "faults": dict(struck),
        "images": _BATCH_IMAGES * len(batches),
        "lost": lost,
        "doubled": doubled,
        "wrong": wrong,
        "extra_jobs": len(server.http.get("/v1/jobs?limit=1000").json()["jobs"]) - len(batches) - 1,
        "fit": {"status": ended.get("error") or ended["status"], "faults_meanwhile": faults_during_fit},
        "versions": len(Store(cluster.store).versions("shop")),
    }


def main() -> None:
    options = bench.parser(__doc__, needs_data=False)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as cluster:
        bench.finish(found := run(cluster, 4 if arguments.quick else 50, arguments.seed))
    sys.exit(any(found[key] for key in ("lost", "doubled", "wrong", "extra_jobs")) or found["versions"] != 1)


if __name__ == "__main__":
    main()
