"""The history's bounds, and what happens when its database fails."""

from contextlib import contextmanager

import pytest
from prometheus_client import REGISTRY
from sqlalchemy import func, select

from oodflow.errors import UnavailableError
from oodflow_service.history import schema, times
from support.processes import eventually

DAY = 86400


def count(front, table):
    with front.history.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_what_is_past_the_retention_goes_and_its_numbers_are_not_used_again(start, clock, tmp_path):
    front = start(history_days=7, gallery_size=4)
    front.send("xxx...")
    front.http.put("/v1/results/1/answer", json={"answer": "fine"})
    front.history.gallery.flush()
    tables = (schema.results, schema.events, schema.minutes, schema.pictures, schema.answers)
    clock.now += 6 * DAY
    front.history.expire()
    assert [count(front, table) for table in (*tables, schema.drift_windows)] == [6, 1, 1, 3, 1, 0]
    clock.now += 2 * DAY
    front.history.expire()
    assert [count(front, table) for table in tables] == [0] * 5
    assert (list((tmp_path / "store/gallery").iterdir()), front.states()) == ([], {"door": "silent"})
    front.send(".")
    assert front.get("/v1/results")["results"][0]["id"] == 7


def test_beyond_its_size_the_oldest_results_go_and_no_more(start, monkeypatch):
    monkeypatch.setattr("oodflow_service.history.retention._ROWS_A_STEP", 150)
    front = start(history_gb=100_000 / 2**30)
    front.send("." * 600)
    for _ in range(2):
        front.history.expire()
        kept = front.names(limit=1000)
        assert 100_000 / 600 < len(kept) < 100_000 / 400  # each takes about 470 bytes
        assert kept == [f"{number}.png" for number in range(599, 599 - len(kept), -1)]


def test_a_locked_database_delays_results_and_those_beyond_the_buffer_are_a_gap(start, clock, monkeypatch):
    monkeypatch.setattr("oodflow_service.history.database._WAIT_SECONDS", 1)
    front = start(max_unwritten_results=5)
    front.send(".", names=["before"])
    lost_before = REGISTRY.get_sample_value("oodflow_history_lost_results_total")
    began = clock.now
    with start().history.database.writing():
        front.send("." * 8, every=1, wait=False)
        assert front.get("/v1/sources")["delay_seconds"] == pytest.approx(8)
        assert front.names() == ["before"]
    eventually(lambda: front.get("/v1/results")["gaps"])
    assert front.names() == ["4.png", "3.png", "2.png", "1.png", "0.png", "before"]
    gap = {"start": times.iso(began + 5), "end": times.iso(began + 7), "results": 3}
    assert front.get("/v1/results")["gaps"] == front.get("/v1/sources")["gaps"] == [gap]
    assert front.get("/v1/results", until=times.iso(began))["gaps"] == []
    assert REGISTRY.get_sample_value("oodflow_history_lost_results_total") == lost_before + 3


def test_a_batch_whose_commit_was_not_confirmed_is_written_once(start, monkeypatch):
    front = start()
    database = front.history.database
    writing = database.writing
    failures = [UnavailableError("the connection broke before the answer came")]

    @contextmanager
    def unconfirmed():
        with writing() as connection:
            yield connection
        if failures:
            raise failures.pop()

    monkeypatch.setattr(database, "writing", unconfirmed)
    front.send("..")
    eventually(lambda: not front.history.recorder.unwritten)
    assert (front.names(), failures) == (["1.png", "0.png"], [])


def test_a_batch_that_cannot_be_written_is_a_gap_and_holds_up_no_other(start, monkeypatch):
    front = start()
    with monkeypatch.context() as patched:
        patched.setattr(front.history.drift, "append", lambda *_: 1 / 0)
        front.send(".", names=["lost"])
    front.send(".", names=["kept"])
    assert (front.names(), [gap["results"] for gap in front.get("/v1/results")["gaps"]]) == (["kept"], [1])
