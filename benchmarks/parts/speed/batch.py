"""A job through HTTP, Redis and one worker, from the upload to the last result, beside `Detector.score`."""

import argparse
import shutil
import time
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from oodflow import Store
from parts import bench, servers
from parts.speed.timing import in_turns


def run(arguments: argparse.Namespace) -> dict:
    count, detector = 2000 if arguments.quick else 20_000, Store(arguments.cache).load("demo", device=arguments.device)
    with servers.cluster(arguments) as cluster:
        (folder := cluster.folder / "images").mkdir()
        for index, frame in enumerate(islice(cycle(bench.fashion_test(arguments, count)), count)):
            Image.fromarray(frame[..., 0]).save(folder / f"{index:05}.png")
        archive, server = Path(shutil.make_archive(str(folder), "zip", folder)), cluster.service("rq")

        def as_a_job() -> None:
            job = server.submit({archive.name: archive.read_bytes()}).json()["id"]
            while "finished" not in server.job(job):
                time.sleep(0.1)
            if server.http.get(f"/v1/jobs/{job}/results").content.count(b'"p_value"') != count:
                raise RuntimeError(f"job {job} lacks results")

        taken = in_turns({"job": as_a_job, "in_process": lambda: detector.score(folder)}, 1 if arguments.quick else 3)
    return {
        "ratio": taken["in_process"] / taken["job"],
        "images_a_second": {side: count / seconds for side, seconds in taken.items()},
    }
