"""Commissioning a station over HTTP: group the flagged images, name the groups, and teach them."""

import pytest

from oodflow import Store
from oodflow_client import Client
from support.pictures import encoded, plates, scratched
from support.processes import Cluster


@pytest.fixture(scope="module")
def station(tmp_path_factory, inspector):
    with Cluster(tmp_path_factory.mktemp("station")) as cluster:
        for name in ("named", "greedy"):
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


def test_a_lesson_with_masks_is_refused(station):
    image = encoded(plates(1, seed=4)[0])
    answer = station.http.post("/v1/detectors/greedy/teach", files={"defect": image, "masks": image})
    assert answer.status_code == 422
    assert "masks" in answer.json()["detail"]
