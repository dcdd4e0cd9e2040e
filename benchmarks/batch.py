"""How a batch's time and memory grow, what it and a fit do to live latency, and how fast bombs are refused.

It makes its own images, and needs Linux and the test extra. Each batch is one zip, sent to a fresh `oodflow serve`.
"""

import resource
import subprocess
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from parts import bench
from parts.servers import peak_megabytes
from support.pictures import NORMAL, encoded, huge_png, npy, scenes, zip_bomb
from support.processes import OODFLOW, Cluster, Server

_MEMORY_CAP = 1536 * 2**20


def p95_milliseconds(server: Server, while_running: Callable[[], object]) -> float:
    """Of single score requests, a tenth of a second apart."""
    work, times = threading.Thread(target=while_running), []
    work.start()
    while work.is_alive():
        started = time.perf_counter()
        server.score(NORMAL).raise_for_status()
        times.append(time.perf_counter() - started)
        time.sleep(0.1)
    return 1000 * float(np.quantile(times, 0.95))


def wait_for(server: Server, job: str) -> None:
    while "finished" not in server.job(job):
        time.sleep(0.25)


def make_zip(path: Path, count: int) -> Path:
    files = [encoded(image[..., 0]) for image in scenes(1000, side=28)]
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(count):
            archive.writestr(f"images/{index:06}.png", files[index % len(files)])
    return path


def batch(cluster: Cluster, archive: Path, count: int) -> dict:
    server, figures = cluster.serve().wait(), {}
    server.score(NORMAL)
    server.results(server.submit({"warm.png": NORMAL}).json()["id"])

    def run() -> None:
        started = time.perf_counter()
        with archive.open("rb") as file:
            wait_for(server, job := server.submit({archive.name: file}).json()["id"])
        with server.http.stream("GET", f"/v1/jobs/{job}/results") as results:
            assert sum('"p_value"' in line for line in results.iter_lines()) == count
        figures["seconds"] = time.perf_counter() - started

    figures["idle_p95_ms"] = p95_milliseconds(server, lambda: time.sleep(5))
    figures["busy_p95_ms"] = p95_milliseconds(server, run)
    processes = {"front_end": server.popen, **{child.cmdline()[-1]: child for child in server.children()}}
    figures["peak_mb"] = {name: peak_megabytes(process.pid) for name, process in processes.items()}
    figures["peak_mb"]["command"] = command_peak(server, archive)
    server.kill()
    bench.say(f"{count} images", figures)
    return figures


def command_peak(server: Server, archive: Path) -> float:
    command = [*OODFLOW, "score", "demo", archive, "--url", server.url, "--output", archive.with_suffix(".csv")]
    process, peak = subprocess.Popen(command), 0.0
    while process.poll() is None:
        peak = max(peak, peak_megabytes(process.pid))
        time.sleep(0.1)
    assert process.returncode == 0
    return peak


def fit_and_bombs(cluster: Cluster, epochs: int) -> dict:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))

    server, figures = cluster.serve(preexec_fn=cap).wait(), {"memory_cap_mb": _MEMORY_CAP // 2**20}
    server.score(NORMAL)
    for name, send, bomb in (
        ("png", server.score, huge_png(20_000)),
        ("zip", lambda data: server.submit({"bomb.zip": data}), zip_bomb(11)),
    ):
        started = time.perf_counter()
        figures[name] = {"status": send(bomb).status_code, "seconds": time.perf_counter() - started}
    route, files = f"/v1/detectors?name=busy&space=pixel-ae&epochs={epochs}", {"files": npy(scenes(100 * epochs))}
    figures["idle_p95_ms"] = p95_milliseconds(server, lambda: time.sleep(5))
    job = server.http.post(route, files=files).json()["id"]
    figures["during_fit_p95_ms"] = p95_milliseconds(server, lambda: wait_for(server, job))
    return figures | {"fit": server.job(job)["status"]}


def main() -> None:
    quick = bench.parser(__doc__, needs_data=False).parse_args().quick
    counts = (500, 5000) if quick else (10_000, 100_000)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as cluster:
        small, large = (batch(cluster, make_zip(Path(folder, f"{count}.zip"), count), count) for count in counts)
        figures = {
            "batches": dict(zip(counts, (small, large), strict=True)),
            "time_growth": large["seconds"] / small["seconds"],
            "memory_growth": {name: large["peak_mb"][name] / peak for name, peak in small["peak_mb"].items()},
            **fit_and_bombs(cluster, 2 if quick else 15),
        }
    bench.finish(figures)


if __name__ == "__main__":
    main()
