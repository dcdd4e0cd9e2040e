import struct

import numpy as np

from support.footage import PATIENT, camera, dicom, tiff, video
from support.pictures import assert_same_results, encoded, npy, scenes, zipped

PAGES = scenes(3, seed=1)[..., 0].astype(np.uint16) * 250
FILES = {"clip.mp4": video(camera(25)), "stack.tif": tiff(*PAGES), "IM1": dicom(PAGES), "IM2": dicom(PAGES[0])}


def test_videos_and_stacks_score_as_in_python(server, detector, tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    expected = [result.to_dict() for result in detector.score([tmp_path / name for name in FILES], every=4)]
    live = server.http.post("/v1/detectors/scenes/score?every=4", files=[("files", each) for each in FILES.items()])
    job = server.submit(FILES | {"a.zip": zipped({"notes.txt": b"x"})}, "scenes", params={"every": 4}).json()
    assert job["skipped_files"] == ["a.zip/notes.txt"]
    for found in (live.json()["results"], server.results(job["id"])):
        assert_same_results(found, expected)
        labels = [(f"{tmp_path}/{each['filename']}", each.get("time")) for each in found]
        assert labels == [(each["filename"], each.get("time")) for each in expected]
    assert expected[1]["time"] == 0.4
    assert server.score(video(camera(257))).status_code == 413


def test_recorders_files_are_cut_and_an_overstated_index_is_refused(server):
    route = "/v1/detectors/scenes/score?start=0.2&end=0.4"
    motion_jpeg = b"".join(encoded(frame, "JPEG") for frame in camera(12))
    for file, times in (
        (motion_jpeg, [0.2, 0.24, 0.28, 0.32, 0.36]),
        (b"IMKH" * 10 + video(camera(9), "vob"), [0.2, 0.3]),
    ):
        assert [each["time"] for each in server.http.post(route, content=file).json()["results"]] == times
    clip = FILES["clip.mp4"]
    sizes = clip.index(b"stsz") + 8
    overstated = clip[:sizes] + struct.pack(">II", 1, 40_000_000) + clip[sizes + 8 :]
    assert server.http.post(route, content=overstated).status_code == 413


def test_a_waiting_job_holds_no_header_and_a_fit_takes_a_window(cluster):
    cluster.redis()
    server = cluster.serve().wait("/healthz")
    server.submit(FILES | {"a.zip": zipped(FILES)})
    assert not any(PATIENT.encode() in path.read_bytes() for path in cluster.store.rglob("*") if path.is_file())

    cluster.worker("--lane", "bulk")
    files = {"files": ("set.npy", npy(scenes(12, side=8)[..., 0].astype(np.uint16) + 1000))}
    job = server.http.post("/v1/detectors?name=deep&space=pixels&window=900,1400", files=files).json()["id"]
    assert server.ended(job)["status"] == "succeeded"
    assert server.http.get("/v1/detectors/deep").json()["window"] == {"low": 900, "high": 1400, "white": 65535}
