"""Roll-outs, kills and a full disk around a job, and the servers that can stand in for Redis."""

import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from oodflow import Store
from support.pictures import HANGING, NORMAL, encoded, npy, scenes
from support.processes import POISON, eventually, free_port, program

pytestmark = pytest.mark.slow


@pytest.fixture
def faults(cluster):
    (folder := cluster.folder / "faults").mkdir()
    cluster.env |= POISON | {"FAULTS": str(folder)}
    return folder


def fit(server, files):
    return server.http.post("/v1/detectors?name=shop&space=pixel-ae&epochs=1", files={"files": files}).json()["id"]


def test_a_graceful_stop_costs_a_fit_no_try(cluster, faults):
    cluster.redis()
    worker, server = cluster.worker("--lane", "bulk", "--drain-seconds", 0.1), cluster.serve().wait("/healthz")
    job = fit(server, ("a.png", HANGING))
    for _ in range(4):
        worker.child("bulk")
        worker.popen.terminate()
        assert worker.popen.wait(30) == 0
        assert (cluster.store / "jobs" / job / "tries" / "fit").read_text() == "0"
        worker.start()
    assert server.job(job)["status"] == "running"


def test_kills_at_each_point_of_a_save_leave_one_version(cluster, faults):
    for name in ("manifest.json", "outcome.json"):
        (faults / f"die-at-{name}").touch()
    redis = cluster.redis()
    worker, server = cluster.worker("--lane", "bulk"), cluster.serve().wait("/healthz")
    job = fit(server, ("set.npy", npy(scenes(12))))
    for published in ([], [1]):
        worker.popen.wait(200)
        assert Store(cluster.store).versions("shop") == published
        redis.client.flushall()
        worker.start()
    assert (server.ended(job)["version"], Store(cluster.store).resolve("shop")) == (1, ("shop", 1))
    assert [path.name for path in (cluster.store / "claims" / "shop").iterdir()] == ["1"]
    assert worker.children() == []


def test_a_full_disk_is_logged_once_and_cancelling_frees_it(cluster, faults):
    cluster.redis()
    server = cluster.serve().wait("/healthz")
    large, small = (server.submit({"a.png": file}).json()["id"] for file in (encoded(scenes(1, side=400)[0]), NORMAL))
    (faults / "quota").write_text("100000")
    assert server.submit({"a.png": NORMAL}).status_code == 503
    worker = cluster.worker("--lane", "bulk", "--metrics-port", port := free_port(), port=port)
    eventually(lambda: worker.metric("oodflow_queue_wait_seconds_count") >= 3)
    assert [line["level"] for line in worker.log_lines()] == ["INFO", "WARNING"]
    assert "No space" in worker.log_lines()[-1]["message"]

    assert server.http.delete(f"/v1/jobs/{large}").json()["status"] == "cancelled"
    assert [result["ood"] for result in server.results(small)] == [False]


class Address(socketserver.ThreadingTCPServer):
    """As a managed Redis's name does, it leads new connections to the primary, and leaves old ones where they are."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.primary = port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, caller, _):
        def carry(source, target):
            with suppress(OSError):
                while data := source.recv(2**16):
                    target.sendall(data)

        with socket.create_connection(("127.0.0.1", self.primary)) as server:
            threading.Thread(target=carry, args=(server, caller), daemon=True).start()
            carry(caller, server)


def test_work_goes_on_after_a_failover_from_redis_to_valkey(cluster):
    old, new = cluster.redis(), cluster.redis(name="valkey-server")
    with Address(old.port) as address:
        cluster.env["OODFLOW_REDIS_URL"] = f"redis://127.0.0.1:{address.server_address[1]}"
        cluster.worker()
        server = cluster.serve().wait()
        assert server.score(NORMAL).status_code == 200

        address.primary = new.port
        old.client.replicaof("127.0.0.1", free_port())
        eventually(lambda: server.score(NORMAL).is_success, 30)
        assert [result["ood"] for result in server.results(server.submit({"a.png": NORMAL}).json()["id"])] == [False]
        assert [row["verdict"] for row in server.http.get("/v1/results").json()["results"]] == ["normal"] * 2
        address.shutdown()


@pytest.mark.parametrize("mode", ["cluster", "sentinel"])
def test_a_server_in_another_mode_is_refused(cluster, oodflow, mode):
    (cluster.folder / "server.conf").write_text(f"bind 127.0.0.1\nport {(port := free_port())}\n")
    flags = ["--sentinel"] if mode == "sentinel" else ["--cluster-enabled", "yes", "--cluster-port", free_port()]
    started = cluster.run(program("redis-server"), "server.conf", *flags, cwd=cluster.folder)
    eventually(lambda: "Ready to accept" in started.log.read_text() or "Sentinel ID" in started.log.read_text())
    status, _, errors = oodflow("worker", "--redis-url", f"redis://127.0.0.1:{port}")
    assert (status, f"in {mode} mode" in errors) == (1, True)
