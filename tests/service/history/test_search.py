import csv
import io
import json
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from oodflow import Store
from oodflow.errors import InputError
from oodflow_service.history import location, schema, times
from oodflow_service.history.facade import History
from oodflow_service.history.schemas import ResultPage
from oodflow_service.settings import ServiceSettings
from oodflow_worker.jobs.store import JobStore

AWKWARD = ["a%b", "a_b", "a/b", "a[b]", "a?b", "A-b", "a\0b", "=cmd()", "é'; --", "長" * 3000]


def test_results_are_found_by_name_source_verdict_detector_and_time_after_a_restart(start, clock):
    first = start()
    began = clock.now
    first.send(".xe", names=["part-4711.png", "part-4712.png", "cut.png"], every=60)
    first.send(".", source=None, detector="demo", names=["part-4711.png"])

    again = start()
    found = again.get("/v1/results", filename="part-4712.png")
    ResultPage.model_validate(found)
    assert found["results"] == [
        {"filename": "part-4712.png", "verdict": "ood", "ood": True, "p_value": 0.5, "score": 9, "kind": "scratch"}
        | {"scored_at": times.iso(began + 60), "id": 2, "detector": "shop", "version": 1, "alpha": 0.01}
        | {"source": "door", "request_id": "-"}
    ]
    assert (found["next"], found["gaps"], found["oldest"]) == (None, [], times.iso(began))
    assert again.names() == ["part-4711.png", "cut.png", "part-4712.png", "part-4711.png"]
    assert again.names(verdict="error") == again.names(filename="*t.p*") == ["cut.png"]
    assert again.names(filename="part-*", source="door", verdict="normal", detector="shop@1") == ["part-4711.png"]
    assert again.names(source="(unnamed)") == again.names(detector="demo") == ["part-4711.png"]
    assert again.names(detector="shop@2") == again.names(filename="4711") == []
    assert again.names(since=times.iso(began + 60), until=times.iso(began + 120)) == ["part-4712.png"]
    assert again.names(since="90s") == ["part-4711.png", "cut.png"]


def test_any_name_is_stored_found_and_exported_as_text(start):
    front = start()
    front.send("." * len(AWKWARD), names=AWKWARD)
    rows = [json.loads(line) for line in front.http.get("/v1/results?format=jsonl").text.splitlines()]
    assert [row["filename"] for row in rows] == front.names() == AWKWARD[::-1]
    for name in ("a%b", "a_b", "a/b", "a[b]", "a?b", "A-b", "é'; --", "長" * 3000):
        assert front.names(filename=name) == front.names(filename=f"{name[:3]}*") == [name]
    assert front.names(filename="a-*") == []
    table = list(csv.DictReader(io.StringIO(front.http.get("/v1/results?format=csv&filename==*").text)))
    assert [(row["filename"], row["verdict"], row["version"]) for row in table] == [("'=cmd()", "normal", "1")]


def test_pages_miss_and_repeat_nothing_while_results_arrive(start, monkeypatch):
    front = start()
    front.send("." * 7, every=0)
    names, cursor = [], {}
    while cursor.get("cursor", True):
        page = front.get("/v1/results", limit=3, **cursor)
        names += [row["filename"] for row in page["results"]]
        cursor = {"cursor": page["next"]}
        front.send(".", names=["late"], every=0)
    assert names == [f"{number}.png" for number in range(6, -1, -1)]

    monkeypatch.setattr("oodflow_service.history.results._EXPORT_PAGE", 4)
    assert len(front.http.get("/v1/results?format=csv").text.splitlines()) == 1 + 10
    for bad in ("cursor=1_" + "9" * 30, "cursor=nan_1", "since=Tuesday", "until=0000-01-01", "detector=a@b"):
        assert [front.http.get(f"/v1/results?{bad}&format={each}").status_code for each in ("json", "csv")] == [422] * 2


def test_a_reviewers_answer_is_kept_until_it_is_taken_back(start):
    front = start()
    front.send("x")
    for answer in ({"answer": "fine"}, {"answer": "defect", "kind": "dent"}):
        assert front.http.put("/v1/results/1/answer", json=answer).status_code == 204
    (row,) = start().get("/v1/results")["results"]
    assert (row["answer"], row["answer_kind"], row["kind"]) == ("defect", "dent", "scratch")
    assert front.http.put("/v1/results/2/answer", json=answer).status_code == 404
    front.http.delete("/v1/results/1/answer")
    assert "answer" not in front.get("/v1/results")["results"][0]


def test_the_migrations_make_the_declared_tables_and_a_newer_database_is_refused(start):
    with start().history.database.writing() as connection:
        context = MigrationContext.configure(connection)
        assert (context.get_current_revision(), compare_metadata(context, schema.metadata)) == (schema.REVISION, [])
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    answer = start().http.get("/v1/results")
    assert (answer.status_code, "newer oodflow" in answer.text, "hunter2" in answer.text) == (503, True, False)


def test_a_time_may_have_an_offset_even_if_its_plus_became_a_space():
    noon = datetime(2026, 3, 10, 12, tzinfo=UTC).timestamp()
    given = ("2026-03-10T12:00", "2026-03-10 12:00Z", "2026-03-10T13:00+01:00", "2026-03-10T13:00:00.000 01:00")
    assert {times.parse(each) for each in given} == {noon}


def test_sqlite_lies_in_the_store_unless_that_is_remote(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    mount = type("Mount", (), {"mountpoint": str(tmp_path / "nas"), "fstype": "nfs4"})
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    assert location.default_file(str(tmp_path / "store")) == tmp_path / "store" / "history.sqlite"
    elsewhere = {location.default_file(each) for each in ("s3://a/b", "s3://a/c", str(tmp_path / "nas" / "store"))}
    assert [path.parents[2] for path in elsewhere] == [tmp_path / "state"] * 3


@pytest.mark.parametrize("flag", ["--database-url", "--mqtt-url"])
@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/x", "hunter2", "sqlite://", "mqtt://127.0.0.1/a/#"])
def test_a_bad_url_is_refused_without_being_quoted(tmp_path, flag, url):
    settings = ServiceSettings(store=str(tmp_path), **{flag[2:].replace("-", "_"): url})
    with pytest.raises(InputError, match=flag) as refusal:
        History(settings, Store(tmp_path), JobStore(str(tmp_path)))
    assert "hunter2" not in str(refusal.value)
