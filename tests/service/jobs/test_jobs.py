import csv
import io
import json
import tarfile
import uuid

from support.pictures import NORMAL, STRANGE, assert_same_results, encoded, npy, scenes, zip_bomb, zipped
from support.processes import eventually


def test_a_mixed_batch_keeps_its_order(server, detector):
    images = scenes(1100, seed=1)
    archive = zipped({"../../up.png": encoded(images[1]), "bad.jpg": b"?", ".DS_Store": b"", "labels.txt": b"1"})
    accepted = server.submit({"=first.png": encoded(images[0]), "a.zip": archive, "b.npy": npy(images[2:])}, "scenes")
    job = accepted.json()["id"]
    assert (accepted.status_code, accepted.headers["location"]) == (202, f"/v1/jobs/{job}")

    results = server.results(job)
    names = [result["filename"] for result in results]
    assert names == ["=first.png", "a.zip/../../up.png", "a.zip/bad.jpg", *(f"b.npy#{row}" for row in range(1098))]
    assert "not an image" in results.pop(2)["error"]
    assert_same_results(results, [result.to_dict() for result in detector.score(images)])
    assert not list(server.cluster.folder.parent.rglob("up.png"))

    found, summary = server.job(job), server.job(job)["summary"]
    assert (found["progress"], found["skipped"]) == ({"done": 1101, "total": 1101}, 2)
    assert (summary["errors"], summary["expected_flagged"], summary["drift"]["drift"]) == (1, 11, False)
    assert summary["flagged"] == sum(result["ood"] for result in results)
    assert summary["strangest"][0]["score"] == max(result["score"] for result in results)
    assert "thumbnail" not in summary["strangest"][0]

    rows = list(csv.DictReader(io.StringIO(server.http.get(f"/v1/jobs/{job}/results?format=csv").text)))
    assert (len(rows), rows[0]["filename"], float(rows[0]["score"])) == (1103, "'=first.png", results[0]["score"])
    assert server.http.get("/v1/jobs").json()["jobs"][0]["id"] == job


def test_a_repeated_key_returns_the_first_job_and_a_reused_one_is_refused(server):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    first, second = (server.submit({"a.png": NORMAL}, headers=headers).json()["id"] for _ in range(2))
    assert first == second
    jobs = set(server.cluster.store.glob("jobs/*"))
    for files, detector, params in [
        ({"a.png": STRANGE}, "demo", {}),
        ({"b.png": NORMAL}, "demo", {}),
        ({"a.png": NORMAL, "b.png": NORMAL}, "demo", {}),
        ({"a.png": NORMAL}, "demo", {"alpha": 0.5}),
        ({"a.png": NORMAL}, "scenes", {}),
    ]:
        refused = server.submit(files, detector, params=params, headers=headers)
        assert (refused.status_code, first in refused.json()["detail"]) == (409, True)
    assert set(server.cluster.store.glob("jobs/*")) == jobs
    assert [result["ood"] for result in server.results(first)] == [False]


def test_a_refused_batch_leaves_nothing(server):
    member = tarfile.TarInfo("big.png")
    member.size = 11 * 2**30
    before = set(server.cluster.store.glob("jobs/*"))
    for bomb in (zip_bomb(11), member.tobuf(tarfile.GNU_FORMAT) + bytes(1024)):
        refused = server.submit(
            {"first.npy": npy(scenes(1100, side=4)[..., 0].repeat(2, 1).repeat(2, 2)), "bomb": bomb}
        )
        assert (refused.status_code, "10 GB" in refused.json()["detail"]) == (413, True)
    assert server.submit({"a.zip": zipped({"notes.txt": b"x"})}).status_code == 422
    assert set(server.cluster.store.glob("jobs/*")) == before


def test_a_fit_is_a_job_and_two_get_two_versions(server):
    files, options = {"files": ("set.npy", npy(scenes(60)))}, {"name": "twice", "space": "pixel-ae", "epochs": 1}
    jobs = [server.http.post("/v1/detectors", files=files, params=options).json()["id"] for _ in range(2)]
    assert [server.ended(job)["version"] for job in jobs] == [1, 2]
    assert server.score(NORMAL, detector="twice").json()["alpha"] == server.job(jobs[1])["summary"]["alpha"] == 0.0164
    server.http.delete("/v1/detectors/twice")


def test_a_fit_that_cannot_work_says_why(server):
    assert server.http.post("/v1/detectors?name=x&space=hf:/etc", files={"files": NORMAL}).status_code == 422
    assert server.http.post("/v1/detectors?name=../x", files={"files": NORMAL}).status_code == 422
    ended = server.ended(server.http.post("/v1/detectors?name=x", files={"files": NORMAL}).json()["id"])
    assert (ended["status"], "takes 10" in ended["error"]) == ("failed", True)


def test_a_running_fit_blocks_no_score_and_can_be_cancelled(server):
    files = {"files": ("set.npy", npy(scenes(3000)))}
    job = server.http.post("/v1/detectors?name=never&space=pixel-ae", files=files).json()["id"]
    eventually(lambda: "autoencoder" in server.job(job)["progress"].get("stage", ""))
    assert 0 < server.job(job)["progress"]["fraction"] < 1
    waiting = server.submit({"a.png": NORMAL}, "scenes").json()["id"]
    assert server.score(NORMAL).status_code == 200
    assert server.http.get(f"/v1/jobs/{waiting}/results").status_code == 409
    assert server.http.delete("/v1/detectors/scenes").status_code == 409

    assert server.http.delete(f"/v1/jobs/{job}").json()["status"] == "cancelled"
    assert len(server.results(waiting)) == 1
    assert "never" not in json.dumps(server.http.get("/v1/detectors").json())


def test_a_full_backlog_is_a_429_and_ended_jobs_expire(cluster):
    cluster.redis()
    server = cluster.serve("--max-unfinished-jobs", 1, "--max-request-mb", 0.01, "--retention-hours", 0.0002)
    job = server.wait("/healthz").submit({"a.png": NORMAL}, headers={"Idempotency-Key": "k"}).json()["id"]
    refused = server.submit({"a.png": NORMAL})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
    assert "OODFLOW_MAX_UNFINISHED_JOBS" in refused.json()["detail"]
    assert "OODFLOW_MAX_REQUEST_MB" in server.score(bytes(20_000)).json()["detail"]
    assert server.http.post("/v1/detectors/demo/score", content=bytes(30_000)).status_code == 429

    server.http.delete(f"/v1/jobs/{job}")
    eventually(lambda: not [path for path in cluster.store.glob("*/**/*") if path.is_file()])  # the history stays
    assert server.http.get(f"/v1/jobs/{job}").status_code == 404
