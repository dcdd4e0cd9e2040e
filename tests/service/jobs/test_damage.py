"""One damaged file in the store harms only what it belongs to."""

import json

import pytest

from oodflow import Store
from oodflow_worker.jobs.records import Submission
from oodflow_worker.jobs.store import JobStore, new_id
from oodflow_worker.messages import Upload
from support.pictures import NORMAL, STRANGE
from support.processes import eventually


def truncate(path, keep=0.5):
    path.write_bytes((data := path.read_bytes())[: int(len(data) * keep)])


def finished_job(server):
    server.results(job := server.submit({"a.png": NORMAL}).json()["id"])
    return job, server.cluster.store / "jobs" / job


def make_newer(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99, "chunks": "other"}))


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [("job.json", truncate, "job.json"), ("outcome.json", truncate, "outcome.json"), ("job.json", make_newer, "newer")],
)
def test_a_job_is_shown_as_damaged_and_all_else_works(server, file, damage, cause):
    job, folder = finished_job(server)
    damage(folder / file)
    (server.cluster.store / "active" / job).touch()
    (listed,) = (each for each in server.http.get("/v1/jobs").json()["jobs"] if each["id"] == job)
    assert listed == server.job(job)
    assert (listed["status"], listed["damaged"], cause in listed["error"]) == ("failed", True, True)
    assert server.metric('oodflow_jobs{status="damaged"}') == 1
    finished_job(server)

    (jobs := JobStore(str(server.cluster.store))).sweep(3600)
    jobs.remove(job)


@pytest.mark.parametrize(("keep", "names"), [(0.99, ["a.png", "b.png"]), (0.01, ["#0", "#1"])])
def test_a_damaged_chunk_gives_errors_and_its_job_ends(server, keep, names):
    jobs = JobStore(str(server.cluster.store))
    job = Submission(id=new_id(), request_id="-", detector="demo", version=1, alpha=0.01, chunks=[2, 1])
    jobs.write_chunk(job.id, 0, [Upload("a.png", NORMAL), Upload("b.png", NORMAL)])
    jobs.write_chunk(job.id, 1, [Upload("c.png", STRANGE)])
    folder = server.cluster.store / "jobs" / job.id
    truncate(folder / "inputs" / "0", keep)
    for path in ("results/1", "tries/1", "progress.json"):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text("{")
    *lost, whole = server.results(jobs.submit(job, None))
    assert [(each["filename"], "damaged" in each["error"]) for each in lost] == [(name, True) for name in names]
    assert whole["ood"] is True


def test_a_damaged_pointer_serves_no_version_until_one_is_promoted(server, detector):
    for _ in range(2):
        Store(server.cluster.store).save(detector, "pointed")
    assert server.score(NORMAL, detector="pointed").json()["version"] == 2
    truncate(server.cluster.store / "detectors" / "pointed" / "current")
    assert "promote one" in server.score(NORMAL, detector="pointed").json()["detail"]
    listed = server.http.get("/v1/detectors").json()
    assert [each["name"] for each in listed["damaged"]] == ["pointed"]
    assert "scenes" in [each["name"] for each in listed["detectors"]]
    assert server.metric('oodflow_images_total{detector="pointed"') == 1

    assert server.http.post("/v1/detectors/pointed@1/promote").json()["current_version"] == 1
    Store(server.cluster.store).delete("pointed")
    eventually(lambda: "pointed" not in server.http.get("/metrics").text)


def test_a_name_that_is_not_utf_8_is_scored(server):
    form = (
        b'--b\r\nContent-Disposition: form-data; name="files"; filename="caf\xe9.png"\r\n\r\n%b\r\n--b--\r\n' % NORMAL
    )
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    (result,) = server.http.post("/v1/detectors/demo/score", content=form, headers=headers).json()["results"]
    assert (result["filename"], result["ood"]) == (r"caf\xe9.png", False)
