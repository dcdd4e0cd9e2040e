"""Lessons that overlap with each other, or with a roll-back."""

import threading

import pytest

from oodflow import Store
from oodflow_worker.jobs.records import Submission, TeachOptions
from oodflow_worker.jobs.steps import JobSteps
from oodflow_worker.jobs.store import JobStore, new_id
from oodflow_worker.messages import JobTask
from oodflow_worker.settings import TaskSettings
from oodflow_worker.supervision.supervisor import Supervisor


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("lessons"))
    supervisor = Supervisor(TaskSettings(store=store.url, device="cpu"), "bulk")
    yield store, supervisor
    supervisor.stop()


def teach(worker, name, version, meanwhile=(), on_current=True):
    """Run a lesson's job. Each of `meanwhile` is called once, when a version is staged but not yet published."""
    store, supervisor = worker
    jobs = JobStore(store.url)
    options = TeachOptions(name=name, alpha=0.05, on_current=on_current)
    job = jobs.submit(Submission(id=new_id(), request_id="-", detector=name, version=version, teach=options), None)
    calls = iter(meanwhile)
    steps = JobSteps(store.url, supervisor, threading.Event(), lambda _: next(calls, lambda: None)())
    steps.run(JobTask(job=job, step="fit"))
    return jobs.outcome(job).summary


def test_lessons_at_once_are_all_kept(worker, detector):
    store, _ = worker
    store.add("both", detector.record, detector.weights(), promote=True)
    late = teach(worker, "both", 1, [lambda: teach(worker, "both", 1)])
    waited = teach(worker, "both", 1)
    assert (late.current, late.note, waited.version) == (True, None, store.current("both"))
    assert store.versions("both") == [1, 3, 4, 5]
    assert [lesson.based_on for lesson in store.open("both").record.manifest.lessons] == ["both@1", "both@3", "both@4"]


def test_a_lesson_undoes_no_roll_back_and_says_why(worker, detector):
    store, _ = worker
    for _ in range(2):
        store.add("back", detector.record, detector.weights(), promote=True)
    summary = teach(worker, "back", 2, [lambda: store.promote("back@1")])
    assert (store.current("back"), store.versions("back"), summary.current) == (1, [1, 2, 3], False)
    assert "made from back@2 and the current version is back@1" in summary.note

    store.promote("back@3")
    summary = teach(worker, "back", 2, on_current=False)
    assert (store.current("back"), summary.version, summary.lesson.based_on) == (3, 4, "back@2")
