"""Real processes on loopback ports, stopped when their `Cluster` is."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
import redis

OODFLOW = [sys.executable, "-m", "oodflow_cli"]
ROOT = Path(__file__).parents[2]
_PYTHON_PATH = [str(Path(__file__).parent / "poison"), *filter(None, [os.environ.get("PYTHONPATH")])]
POISON = {"PYTHONPATH": os.pathsep.join(_PYTHON_PATH)}


def program(name):
    """The path of a program that a test drives. Debian keeps servers off an ordinary user's PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path:
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, redis.ConnectionError):
            found = check()
            if found:
                return found
        time.sleep(0.05)
    raise AssertionError(f"not true within {seconds} s: {check.__code__}")


class Process:
    def __init__(self, command, log, env, **options):
        self._command = list(map(str, command))
        self._env = env
        self._options = options
        self.log = log
        self.start()

    def start(self):
        with self.log.open("a") as log:
            env = os.environ | self._env
            self.popen = subprocess.Popen(self._command, stdout=log, stderr=log, env=env, **self._options)

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def child(self, lane):
        def is_it(child):
            with suppress(psutil.Error):
                return child.cmdline()[-1:] == [lane]

        return eventually(lambda: next(filter(is_it, self.children()), None))

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def log_lines(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line.startswith("{")]


class Server(Process):
    def __init__(self, command, log, env, port, **options):
        super().__init__(command, log, env, **options)
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def wait(self, route="/readyz"):
        eventually(lambda: self.popen.poll() is not None or self.http.get(route).is_success)
        assert self.popen.poll() is None, self.log.read_text()
        return self

    def score(self, *files, detector="demo", **params):
        parts = [("files", (f"{index}.png", data)) for index, data in enumerate(files)]
        return self.http.post(f"/v1/detectors/{detector}/score", files=parts, params=params)

    def submit(self, files, detector="demo", **options):
        return self.http.post(f"/v1/detectors/{detector}/jobs", files=[("files", f) for f in files.items()], **options)

    def metric(self, start):
        """The sum of the samples whose lines start so."""
        return sum(
            float(line.split()[-1]) for line in self.http.get("/metrics").text.splitlines() if line.startswith(start)
        )

    def job(self, job):
        return self.http.get(f"/v1/jobs/{job}").json()

    def ended(self, job):
        eventually(lambda: self.job(job).get("finished"), 180)
        return self.job(job)

    def results(self, job):
        found = self.ended(job)
        assert found["status"] == "succeeded", found
        return [json.loads(line) for line in self.http.get(f"/v1/jobs/{job}/results").content.splitlines()]


class Cluster:
    def __init__(self, folder, show_logs=True):
        self.folder = folder
        self.store = folder / "store"
        self.env = {"OODFLOW_STORE": str(self.store), "XDG_STATE_HOME": str(folder / "state")}
        self._processes = []
        self._show_logs = show_logs

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                for child in process.children() if process.popen.poll() is None else []:
                    child.kill()
            process.kill()
            if self._show_logs:
                print(process.log.name, process.log.read_text()[-3000:])

    def run(self, *command, port=None, env=None, **options):
        log = self.folder / f"{len(self._processes)}.log"
        env = self.env | (env or {})
        process = Server(command, log, env, port, **options) if port else Process(command, log, env, **options)
        self._processes.append(process)
        return process

    def redis(self, *flags, name="redis-server"):
        """Later front ends and workers use it."""
        port = free_port()
        process = self.run(program(name), "--port", port, "--bind", "127.0.0.1", "--save", "", *flags, cwd=self.folder)
        process.port = port
        process.client = redis.Redis(port=port)
        eventually(process.client.ping)
        self.env["OODFLOW_REDIS_URL"] = f"redis://127.0.0.1:{port}/0"
        return process

    def serve(self, *flags, **options):
        port = free_port()
        return self.run(*OODFLOW, "serve", "--port", port, *flags, port=port, **options)

    def worker(self, *flags, **options):
        return self.run(*OODFLOW, "worker", *flags, **options)

    def service(self, queue, *flags, **options):
        """A front end that is ready to score, through either queue."""
        if queue == "rq":
            self.redis()
            self.first_worker = self.worker(*flags, **options)
        return self.serve(*flags, **options).wait()
