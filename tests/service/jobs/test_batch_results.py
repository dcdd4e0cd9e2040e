"""What a batch keeps, shows and forgets."""

import base64
import csv
import shutil
import unicodedata

from oodflow import Store
from support.pictures import NORMAL, STRANGE, encoded, plates, scenes, scratched, zipped
from support.processes import eventually


def ended(server, files, detector="demo", **params):
    return server.ended(server.submit(files, detector, params=params).json()["id"])


def test_no_picture_stays_unless_asked_and_an_ended_job_can_be_erased(server):
    private = ended(server, {"a.png": STRANGE})
    files = [path for path in (server.cluster.store / "jobs" / private["id"]).glob("**/*") if path.is_file()]
    assert private["summary"]["strangest"][0]["verdict"] == "ood"
    assert not any(b"data:image" in path.read_bytes() for path in files if path.parent.name != "tries")
    eventually(lambda: not (server.cluster.store / "jobs" / private["id"] / "inputs").exists())

    kept = ended(server, {"a.png": STRANGE}, keep_images=True)
    assert (private["keep_images"], kept["keep_images"]) == (False, True)
    assert kept["summary"]["strangest"][0]["thumbnail"].startswith("data:image/")
    route = f"/v1/jobs/{kept['id']}"
    assert server.http.delete(route).json() == server.job(kept["id"]) == kept  # a late cancel loses nothing
    assert server.http.delete(route, params={"erase": True}).json()["status"] == "succeeded"
    assert [server.http.get(route + rest).status_code for rest in ("", "/results")] == [404, 404]
    assert not (server.cluster.store / "jobs" / kept["id"]).exists()


def test_the_csv_agrees_with_the_page_at_any_alpha_and_accounts_for_every_file(server):
    images = {f"set/{number}.png": encoded(image) for number, image in enumerate(scenes(30, seed=2))}
    notes = {f"notes/{number}.txt": b"x" for number in range(2100)}
    job = ended(server, {"a.zip": zipped(images | notes | {"cut.png": NORMAL[:60]})}, "scenes", alpha=0.3)
    flagged = []
    for alpha in (0.01, 0.3, 0.8):
        text = server.http.get(f"/v1/jobs/{job['id']}/results", params={"format": "csv", "alpha": alpha}).text
        rows = list(csv.DictReader(text.splitlines()))
        assert [row["filename"] for row in rows] == [f"a.zip/{name}" for name in (*images, "cut.png", *notes)]
        assert [row["verdict"] == "ood" for row in rows[:30]] == [float(row["p_value"]) <= alpha for row in rows[:30]]
        assert not any(row["reason"] for row in rows if row["verdict"] != "ood")
        assert {(row["verdict"], row["error"][:7]) for row in rows[31:]} == {("error", "skipped")}
        page = server.http.get(f"/page/jobs/{job['id']}/rows", params={"alpha": alpha}).json()
        flagged.append(page["counts"]["flagged"])
        assert flagged[-1] == sum(row["ood"] == "true" for row in rows)
    assert flagged[0] < flagged[1] < flagged[2]
    assert "calibration images" in server.http.get(f"/v1/jobs/{job['id']}/results?alpha=1e-6").json()["detail"]


def test_names_are_found_in_either_spelling_and_sorted_by_their_numbers(server):
    decomposed = unicodedata.normalize("NFD", "Défaut.png")
    files = dict.fromkeys(("line/img10.png", "line/img2.png", "line/IMG01.png", decomposed), NORMAL)
    job = ended(server, files)
    assert job["uploaded"] == {"names": ["line", decomposed], "files": 4}
    assert server.http.get("/v1/jobs?limit=1").json()["jobs"][0]["uploaded"] == job["uploaded"]

    def names(**params):
        page = server.http.get(f"/page/jobs/{job['id']}/rows", params={"alpha": 0.01} | params).json()
        return [row["filename"] for row in page["rows"]]

    assert names(name="défaut") == [decomposed]
    assert names(order="name") == [decomposed, "line/IMG01.png", "line/img2.png", "line/img10.png"]


def test_a_deleted_versions_batch_keeps_its_pictures_and_boxes(server, inspector):
    store = Store(server.cluster.store)
    store.add("gone", inspector.record, inspector.weights(), promote=True)
    file = encoded(scratched(plates(1, seed=1)[0], (60, 40, 30, 20)))
    job = ended(server, {"a.png": file}, "gone", keep_images=True)
    route = f"/page/jobs/{job['id']}/images/0?original=true"
    before = server.http.get(route).json()
    assert server.http.delete("/v1/detectors/gone").status_code == 204
    after = server.http.get(route).json()
    assert [each["box"] for each in after["result"]["regions"]] == [each["box"] for each in before["result"]["regions"]]
    assert after["result"]["regions"]
    for field in ("picture", "size", "detector", "version", "alpha", "smallest_alpha", "fitted_size"):
        assert after[field] == before[field]
    assert base64.b64decode(after["original"]) == file


def test_a_running_server_follows_a_restored_store(server, detector, demo, tmp_path):
    store = Store(server.cluster.store)
    for model in (detector, demo):
        for folder in ("detectors", "claims"):
            shutil.rmtree(server.cluster.store / folder / "restored", ignore_errors=True)
        assert store.add("restored", model.record, model.weights(), promote=True) == 1
        expected = model.score(NORMAL)[0].score
        live = server.score(NORMAL, detector="restored").json()["results"]
        for (result,) in (live, server.results(ended(server, {"a.png": NORMAL}, "restored")["id"])):
            assert abs(result["score"] - expected) < 0.01 + 1e-4 * abs(expected)
        eventually(lambda: server.http.get("/v1/detectors/restored/drift").json()["count"] == 1)
    store.delete("restored")
