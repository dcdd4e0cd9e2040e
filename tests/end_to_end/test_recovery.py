"""Kill things during a batch. The job must end as if nothing had happened."""

import signal
from datetime import UTC, datetime

import pytest

from support.pictures import CRASHING, HANGING, NORMAL, STRANGE, assert_same_results, npy, scenes, zipped
from support.processes import POISON, eventually

pytestmark = pytest.mark.slow

IMAGES = scenes(5000, seed=1, side=28)


@pytest.fixture(scope="module")
def undisturbed(demo):
    return [result.to_dict() for result in demo.score(IMAGES)]


def begin(server):
    job = server.submit({"set.npy": npy(IMAGES)}).json()["id"]
    eventually(lambda: server.job(job)["progress"]["done"] > 0)
    return job


def assert_whole(server, job, undisturbed):
    results = server.results(job)
    assert [result["filename"] for result in results] == [f"set.npy#{row}" for row in range(len(IMAGES))]
    assert_same_results(results, undisturbed)


def assert_unfinished(cluster, job):
    assert not (cluster.store / "jobs" / job / "outcome.json").exists()


def test_killing_the_embedded_child_and_then_the_front_end(cluster, undisturbed):
    server = cluster.service("embedded")
    job = begin(server)
    server.child("bulk").kill()
    orphans = server.children()
    server.kill()
    assert_unfinished(cluster, job)
    eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in orphans))
    server.start()
    assert_whole(server.wait(), job, undisturbed)


@pytest.mark.parametrize("fault", ["kill the worker", "kill the front end", "restart Redis", "flush Redis"])
def test_a_fault_during_a_batch(cluster, undisturbed, fault):
    redis, worker = cluster.redis(), cluster.worker("--lane", "bulk")
    server = cluster.serve().wait("/healthz")
    job = begin(server)
    if fault == "flush Redis":
        assert eventually(lambda: redis.client.llen("rq:queue:oodflow-bulk"))
        redis.client.flushall()
        assert_unfinished(cluster, job)
    else:
        victim = {"kill the worker": worker, "kill the front end": server, "restart Redis": redis}[fault]
        victim.kill()
        assert_unfinished(cluster, job)
        victim.start()
    assert_whole(server.wait("/healthz"), job, undisturbed)


def test_a_second_worker_takes_over_a_chunk_within_15_seconds(cluster):
    cluster.redis()
    doomed, server = cluster.worker("--lane", "bulk", env=POISON), cluster.serve().wait("/healthz")
    job = server.submit({"a.png": HANGING}).json()["id"]
    eventually(lambda: server.job(job)["status"] == "running")
    heir = cluster.worker("--lane", "bulk")
    eventually(heir.log_lines)
    doomed.kill()
    killed = datetime.now(UTC)

    assert [result["ood"] for result in server.results(job)] == [False]
    (retry,) = (line for line in heir.log_lines() if line.get("step") == "0")
    assert retry["try"] == 2
    assert (datetime.fromisoformat(retry["timestamp"]) - killed).total_seconds() < 15


@pytest.mark.parametrize(
    ("queue", "poison", "cause"), [("embedded", CRASHING, "crashed"), ("rq", HANGING, "no progress")]
)
def test_a_poisonous_image_costs_only_itself(cluster, queue, poison, cause):
    server = cluster.service(queue, "--stall-seconds", 1.5, env=POISON)
    job = server.submit({"a.zip": zipped({"a.png": NORMAL, "b.png": poison, "c.png": STRANGE})}).json()["id"]
    for before, poisoned, after in (server.score(NORMAL, poison, STRANGE).json()["results"], server.results(job)):
        assert (before["ood"], after["ood"]) == (False, True)
        assert cause in poisoned["error"]


def test_a_chunk_that_kills_whole_workers_ends_as_errors(cluster):
    cluster.redis()
    server = cluster.serve().wait("/healthz")
    job = server.submit({"a.png": NORMAL}).json()["id"]
    (tries := cluster.store / "jobs" / job / "tries").mkdir()
    (tries / "0").write_text("10")
    cluster.worker("--lane", "bulk")
    assert "died 10 times" in server.results(job)[0]["error"]


@pytest.mark.parametrize("queue", ["embedded", "rq"])
def test_sigterm_finishes_the_chunk_in_hand(cluster, queue):
    server = cluster.service(queue)
    job, process = begin(server), cluster.first_worker if queue == "rq" else server
    for each in (*process.children(), process.popen):  # as a service manager does
        each.send_signal(signal.SIGTERM)
    assert process.popen.wait(60) == 0
    started = {line["step"] for line in process.log_lines() if "step" in line}
    assert started == {path.name for path in (cluster.store / "jobs" / job / "results").iterdir()}
    assert_unfinished(cluster, job)
