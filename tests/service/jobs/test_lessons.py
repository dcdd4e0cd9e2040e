"""Commissioning a station over HTTP: group the flagged images, name the groups, and teach them."""

import pytest

from oodflow import Store
from oodflow_client import Client
from support.pictures import box, encoded, folder_of, plates, scratched
from support.processes import Cluster


@pytest.fixture(scope="module")
def station(tmp_path_factory, inspector):
    with Cluster(tmp_path_factory.mktemp("station")) as cluster:
        for name in ("named", "greedy", "masked"):
            Store(cluster.store).save(inspector, name)
        yield cluster.service("embedded")


def defects(count, seed):
    """So many of each of two kinds, in subfolders."""
    files = {}
    for number, image in enumerate(plates(2 * count, seed)):
        left = 16 + 17 * number + seed
        if number < count:
            files[f"bad/dent/{number}.png"] = encoded(scratched(image, (left, 40, 14, 14)))
        else:
            image[70:84, left : left + 14] = (40, 170, 70)
            files[f"bad/paint/{number}.png"] = encoded(image)
    return files


def teach(station, detector, files, **params):
    parts = [("defect", file) for file in files.items()]
    return station.ended(station.http.post(f"/v1/detectors/{detector}/teach", files=parts, params=params).json()["id"])


def test_a_batch_groups_its_defects_and_a_lesson_names_them(station):
    known = defects(4, seed=1)
    with Client(station.url) as client:
        groups = client.wait(station.submit(known, "named").json()["id"]).groups
        assert sorted(sorted(group.filenames) for group in groups) == [list(known)[:4], list(known)[4:]]

        summary = teach(station, "named", known)["summary"]
        assert (summary["current"], summary["lesson"]["kinds"]) == (True, {"dent": 4, "paint": 4})
        assert client.detector("named").kinds == ["dent", "paint"]
        fresh = defects(2, seed=2)
        results = station.score(*fresh.values(), detector="named").json()["results"]
        assert [result["kind"] for result in results] == ["dent", "dent", "paint", "paint"]
        groups = client.wait(station.submit(fresh, "named").json()["id"]).groups
        assert sorted(list(group.kinds.items()) for group in groups) == [[("dent", 2)], [("paint", 2)]]


def test_a_lesson_that_would_cost_too_many_false_alarms_is_saved_but_not_current(station):
    unseen = {f"{number}.png": encoded(image) for number, image in enumerate(plates(6, seed=3))}
    job = teach(station, "greedy", unseen, catch=0.5, max_false_alarms=0.02)
    summary = job["summary"]
    assert (job["status"], job["version"], summary["current"]) == ("succeeded", 2, False)
    assert "2.0% is the most that is allowed" in summary["note"]
    assert summary["note"] == summary["lesson"]["objection"]
    described = station.http.get("/v1/detectors/greedy").json()
    assert (described["current_version"], described["versions"]) == (1, [1, 2])


def test_masks_teach_a_server_what_they_teach_in_python(station, oodflow, inspector, tmp_path):
    places = {"left": (24, 40, 12, 12), "right": (140, 70, 24, 24)}
    for seed, (kind, place) in enumerate(places.items(), 4):
        folder_of(tmp_path / "bad" / kind, [scratched(image, place) for image in plates(3, seed)])
        folder_of(tmp_path / "masks" / kind, [box(*place)] * 2)
    status, printed, notes = oodflow("teach", "masked", "--defect", "bad", "--masks", "masks", "--url", station.url)
    assert (status, printed) == (0, "masked@2\n")
    assert "Masks marked 4 of the 6 defects." in notes

    fresh = [scratched(plates(1, seed=9)[0], place) for place in places.values()]
    expected = inspector.teach(defect=tmp_path / "bad", masks=tmp_path / "masks").score(fresh)
    results = station.score(*map(encoded, fresh), detector="masked@2").json()["results"]
    assert [each["score"] for each in results] == pytest.approx([each.score for each in expected], abs=0.02)


@pytest.mark.parametrize("mask", [("other.png", encoded(box(0, 0, 9, 9))), ("masks/notes.txt", b"none yet")])
def test_a_lesson_whose_masks_mark_nothing_fails_with_the_cause(station, mask):
    files = {"defect": ("dent.png", encoded(plates(1, seed=4)[0])), "masks": mask}
    job = station.ended(station.http.post("/v1/detectors/masked/teach", files=files).json()["id"])
    assert job["status"] == "failed"
    assert "name each as its image is named" in job["error"]
