import errno
import os
import threading

import pytest

from oodflow_worker.jobs import steps
from oodflow_worker.jobs.records import Submission
from oodflow_worker.jobs.scheduler import Scheduler
from oodflow_worker.jobs.store import JobStore, new_id
from oodflow_worker.messages import JobTask, Upload
from oodflow_worker.queues import redis_keys
from oodflow_worker.queues.redis_queue import RedisQueue
from oodflow_worker.settings import TaskSettings
from oodflow_worker.supervision.runner import Runner
from oodflow_worker.supervision.warm_up import Warmer
from support.pictures import NORMAL


@pytest.fixture
def jobs(tmp_path):
    return JobStore(str(tmp_path))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "_PAUSE_SECONDS", 0)
    runner = Runner(TaskSettings(store=str(tmp_path)), "bulk", threading.Event(), Warmer(str(tmp_path)))
    yield lambda job: runner.run(JobTask(job=job, step="0").model_dump_json().encode())
    runner.supervisor.stop()


def submit(jobs, chunks, detector="demo"):
    job = Submission(id=new_id(), request_id="-", detector=detector, version=1, alpha=0.01, chunks=[1] * chunks)
    jobs.write_chunk(job.id, 0, [Upload("a.png", NORMAL)])
    return jobs.submit(job, None)


def test_a_full_disk_postpones_a_chunk_however_long_it_lasts(jobs, run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    job = submit(jobs, 1)
    with monkeypatch.context() as patch:
        patch.setattr(JobStore, "write_results", full)
        for _ in range(12):
            run(job)
    run(job)
    assert [entry.result["ood"] for entries in jobs.results(jobs.submission(job)) for entry in entries] == [False]


def test_a_detector_that_cannot_load_fails_its_job_only_in_time(jobs, run, monkeypatch, tmp_path):
    (broken := tmp_path / "detectors" / "broken" / "1").mkdir(parents=True)
    (broken / "manifest.json").write_text("{}")
    job = submit(jobs, 1, "broken")
    for _ in range(12):
        run(job)
    assert jobs.status(job) == "running"
    monkeypatch.setattr(steps, "_MOST_SECONDS_STUCK", 0)
    run(job)
    assert (jobs.status(job), "damaged" in jobs.outcome(job).error) == ("failed", True)


def test_large_jobs_starve_no_small_one(jobs, cluster):
    redis = cluster.redis().client
    scheduler, queue = (
        Scheduler(jobs, RedisQueue(cluster.env["OODFLOW_REDIS_URL"]), 60),
        redis_keys.queue(redis, "bulk"),
    )
    for _ in range(3):
        submit(jobs, 50)
    scheduler.dispatch()
    small = submit(jobs, 1)
    queue.pop_job_id()
    scheduler.dispatch()
    assert queue.job_ids[-1].startswith(small)
