from oodflow import Store
from support.pictures import NORMAL, STRANGE, encoded, noisy, npy, scenes


def send(server, images, source, detector):
    for start in range(0, len(images), 200):
        files = map(encoded, images[start : start + 200])
        assert server.score(*files, detector=detector, source=source).status_code == 200


def test_the_broken_camera_is_named_and_clears(server, detector):
    Store(server.cluster.store).save(detector, "cameras")
    send(server, scenes(100, seed=1), "door", "cameras")
    send(server, noisy(scenes(100, seed=2), 12), "yard", "cameras")
    batch = server.submit({"a.npy": npy(noisy(scenes(100, seed=2), 12))}, "cameras").json()["id"]
    assert server.ended(batch)["summary"]["drift"]["drift"]

    report = server.http.get("/v1/detectors/cameras/drift").json()
    assert (report["drift"], report["drifting_sources"]) == (True, ["yard"])
    assert 190 <= report["count"] <= 200  # without the batch
    assert ("pixel-ae/noise", "higher") in {(shift["signal"], shift["direction"]) for shift in report["moved"]}
    assert not server.http.get("/v1/detectors/cameras/drift?source=door").json()["drift"]
    assert 'oodflow_drift{detector="cameras",source="yard",version="1"} 1' in server.http.get("/metrics").text

    send(server, scenes(320, seed=3), "yard", "cameras")
    assert not server.http.get("/v1/detectors/cameras/drift").json()["drift"]
    server.http.delete("/v1/detectors/cameras")


def test_the_gallery_is_bounded(server):
    server.score(*[STRANGE, NORMAL] * 6, source="gate")
    images = server.http.get("/v1/detectors/demo/flagged").json()["images"]
    assert [(image["filename"], image["source"]) for image in images] == [(f"{n}.png", "gate") for n in (10, 8, 6, 4)]


def test_front_ends_share_bounded_windows_and_keep_no_pictures_unless_told(cluster):
    first = cluster.service("rq", env={"OODFLOW_MAX_SOURCES": "2"})
    second = cluster.serve(env={"OODFLOW_MAX_SOURCES": "2"}).wait()
    for server, source in ((first, 'a"}\\'), (second, "b"), (first, "c"), (second, "d")):
        server.score(NORMAL if source == "c" else STRANGE, source=source)
        assert server.http.get("/v1/results?limit=1").json()["results"][0]["source"] == source
    sources = first.http.get("/v1/detectors/demo/drift").json()["sources"]
    assert {source: found["count"] for source, found in sources.items()} == {'a"}\\': 1, "b": 1, "(other)": 2}
    assert r'source="a\"}\\"' in second.http.get("/metrics").text
    assert first.http.get("/v1/detectors/demo/flagged").json() == {"enabled": False, "images": []}
