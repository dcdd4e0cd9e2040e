"""More work than a worker can do, and live children that hang, freeze or lack memory. Through both queues."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.pictures import GREEDY, HANGING, NORMAL, SLOW
from support.processes import POISON, Cluster, eventually

pytestmark = pytest.mark.slow

ROUTE = "/v1/detectors/demo/score"
LEFT = 'oodflow_request_duration_seconds_count{method="POST",route="/v1/detectors/{detector}/score",status="499"}'


@pytest.fixture(scope="module", params=["embedded", "rq"])
def slow(request, tmp_path_factory):
    """It has learned that an image takes a fifth of a second."""
    with Cluster(tmp_path_factory.mktemp(request.param)) as cluster:
        server = cluster.service(request.param, "--stall-seconds", 100, env=POISON)
        server.worker = getattr(cluster, "first_worker", server)
        for _ in range(3):
            server.score(SLOW)
        yield server


def send(server, body, length=None):
    caller = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"POST {ROUTE}?timeout=100 HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    caller.sendall(head.encode() + body)
    return caller


def test_a_busy_source_is_refused_and_starves_no_other(slow):
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(slow.score, *[SLOW] * 40, source="busy")
        eventually(lambda: slow.metric("oodflow_expected_wait_seconds") > 2)
        assert slow.score(SLOW, source="quiet").status_code == 200
        refused = slow.score(SLOW, source="busy")
        assert (refused.status_code, "the wait would be" in refused.json()["detail"]) == (429, True)
        assert not busy.done()
        time.sleep(int(refused.headers["retry-after"]))
        assert slow.score(SLOW, source="busy", timeout=100).status_code == busy.result().status_code == 200


def test_work_that_nobody_waits_for_is_dropped_and_counted(slow):
    scored, left = slow.metric("oodflow_images_total"), slow.metric(LEFT)
    callers = [send(slow, SLOW) for _ in range(100)]
    eventually(lambda: slow.metric("oodflow_waiting_images") > 70)
    for caller in callers:
        caller.close()
    eventually(lambda: slow.metric(LEFT) - left > 60)
    assert slow.metric("oodflow_waiting_images") < 30
    assert slow.metric("oodflow_images_total") - scored < 40


def test_a_request_ends_at_its_deadline(slow):
    eventually(lambda: slow.score(NORMAL).is_success)
    late = slow.score(*[SLOW] * 100, timeout=1)
    assert (late.status_code, "no worker answered" in late.json()["detail"]) == (503, True)
    assert slow.metric("oodflow_waiting_images") == 0


def test_a_lack_of_memory_is_named_and_is_not_the_images_fault(slow):
    alone = slow.score(GREEDY, timeout=100)
    assert (alone.status_code, "ran out of memory" in alone.json()["detail"]) == (503, True)
    good, greedy = slow.score(NORMAL, GREEDY, timeout=100).json()["results"]
    assert (good["ood"], "ran out of memory" in greedy["error"]) == (False, True)


def test_a_frozen_child_is_replaced_before_any_request_finds_it(slow):
    (frozen := slow.worker.child("live")).send_signal(signal.SIGSTOP)
    eventually(lambda: not frozen.is_running())
    assert slow.score(NORMAL, timeout=100).status_code == 200


def test_others_go_on_while_an_image_hangs(slow):
    slow.score(SLOW, timeout=100)
    with send(slow, SLOW), send(slow, HANGING) as hung, send(slow, NORMAL) as beside, send(slow, NORMAL):
        assert beside.recv(12) == b"HTTP/1.1 200"
        assert slow.score(NORMAL, timeout=90).status_code == 200
        hung.settimeout(0.1)
        with pytest.raises(TimeoutError):
            hung.recv(1)


def test_a_trickle_is_dropped_and_a_frozen_redis_holds_up_no_probe(cluster):
    redis = cluster.redis()
    server = cluster.serve("--request-seconds", 1).wait("/healthz")
    with send(server, b"", length=1000) as camera, pytest.raises(ConnectionError):
        for _ in range(100):
            camera.sendall(b"x")
            time.sleep(0.1)
    assert 408 in [line.get("status") for line in server.log_lines()]

    redis.popen.send_signal(signal.SIGSTOP)
    # The manual promises 2 s. Redis stays frozen, so asking again forgives a busy machine but no longer wait.
    eventually(lambda: server.http.get("/readyz", timeout=2).status_code == 503)
    eventually(lambda: 'oodflow_workers{lane="live"} 0' in server.http.get("/metrics", timeout=2).text)


def test_sigterm_drains_once(cluster):
    server = cluster.service("embedded", "--drain-seconds", 6, env=POISON)
    job = server.submit({"a.png": HANGING}).json()["id"]
    with send(server, HANGING):
        eventually(lambda: server.job(job)["status"] == "running")
        server.popen.terminate()
        assert server.popen.wait(11) == 0
    assert (cluster.store / "jobs" / job / "tries" / "0").read_text() == "0"
