"""Score requests that arrive at a fixed rate of 1, 2 and 5 times what a worker can do, through both queues.

Each caller gives up after three seconds. The detector is the `fast` one for screws, and capacity is its rate with four
callers that wait. Beside them, a quiet source sends one request a second.
"""

import asyncio
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import uvloop

from parts import bench, judging, servers
from parts.inspection import sets
from parts.speed import load

DETECTOR = "fast-screw-0"
_PATIENCE_SECONDS = 3
_BACK_TO_IDLE = 1.5
"""Times the idle latency."""


async def call(port: int, image: bytes, source: str) -> tuple[int, float]:
    """The status, or 0 if the caller gave up, and the seconds."""
    head = f"POST /v1/detectors/{DETECTOR}/score?source={source} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    started = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"{head}Content-Length: {len(image)}\r\n\r\n".encode() + image)
    try:
        status = int((await asyncio.wait_for(reader.readline(), _PATIENCE_SECONDS)).split()[1])
    except TimeoutError:
        status = 0
    writer.close()
    return status, time.perf_counter() - started


async def arrivals(port: int, images: list[bytes], rate: float, seconds: float, source: str) -> list[asyncio.Task]:
    started, calls = time.perf_counter(), []
    for index, image in zip(range(int(rate * seconds)), cycle(images)):
        await asyncio.sleep(max(0, started + index / rate - time.perf_counter()))
        calls.append(asyncio.create_task(call(port, image, source)))
    return calls


async def storm(port: int, images: list[bytes], capacity: float, times: int, seconds: float, idle: float) -> dict:
    started = time.perf_counter()
    busy, quiet = await asyncio.gather(
        arrivals(port, images, times * capacity, seconds, "busy"), arrivals(port, images, 1, seconds, "quiet")
    )
    ended = time.perf_counter()
    await asyncio.wait(busy + quiet)
    drained = time.perf_counter()
    while (probe := await call(port, images[0], "busy"))[0] != 200 or probe[1] > _BACK_TO_IDLE * idle:
        pass
    (statuses, latencies), (quiet_statuses, quiet_latencies) = (
        np.array([each.result() for each in calls]).T for calls in (busy, quiet)
    )
    answered, refusals = np.sum(statuses == 200) + np.sum(quiet_statuses == 200), latencies[statuses == 429]
    return {
        "share_of_capacity": answered / (drained - started) / capacity,
        "gave_up": int(np.sum(statuses == 0)),
        "refused": len(refusals),
        "refusal_ms": dict(zip(("p50", "p99", "max"), 1000 * np.quantile(refusals, [0.5, 0.99, 1]), strict=True))
        if len(refusals)
        else None,
        "answer_p99_seconds": np.quantile(latencies[statuses == 200], 0.99),
        "quiet_source": {"answered": np.mean(quiet_statuses == 200), "p50_seconds": np.median(quiet_latencies)},
        "seconds_back_to_idle": time.perf_counter() - probe[1] - ended,
    }


def on_queue(arguments, queue: str, images: list[bytes]) -> dict:
    with servers.cluster(arguments, DETECTOR) as cluster:
        port, seconds = cluster.service(queue).port, 3 if arguments.quick else 20
        load.score(port, DETECTOR, images, 1, 3)
        idle = float(np.median(load.score(port, DETECTOR, images, 1, 10).latencies))
        capacity = load.score(port, DETECTOR, images, 4, 5 * seconds).rate
        figures = {"capacity": capacity, "idle_seconds": idle}
        for times in (1, 2, 5):
            figures[f"{times}x"] = uvloop.run(storm(port, images, capacity, times, seconds, idle))
    bench.say(queue, figures)
    return figures


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    options.add_argument("--device", default="auto")
    arguments = options.parse_args()
    fitted, good = sets.load(arguments.data, "screw").split(0)
    judging.fitted(arguments.cache, DETECTOR, fitted, preset="fast")
    images = [path.read_bytes() for path in good]
    bench.finish({queue: on_queue(arguments, queue, images) for queue in ("embedded", "rq")})


if __name__ == "__main__":
    main()
