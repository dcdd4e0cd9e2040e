import base64

from oodflow import Detector, Store
from oodflow.inputs.data import Data
from oodflow.scorer import Scorer
from oodflow_service.monitoring.gallery import Gallery
from oodflow_service.monitoring.ring_buffers import MemoryRings
from oodflow_service.monitoring.source_statistics import Pulses
from oodflow_service.settings import ServiceSettings
from oodflow_worker.messages import Entry, Upload
from support.pictures import NORMAL, STRANGE, noisy, scenes


def test_a_pulse_outlasts_its_recent_frames(monkeypatch):
    clock, pulses = [6000.0], Pulses(MemoryRings(3600))
    monkeypatch.setattr("oodflow_service.monitoring.source_statistics.time.time", lambda: clock[0])
    monkeypatch.setattr("oodflow_service.monitoring.source_statistics._RECENT_FRAMES", 70)
    for flag in "..x.xx...xxx.x..." + "." * 220 + "xxx":
        pulses.record("a@1", "door", [Entry(result={"ood": flag == "x"})])
        clock[0] += 1
    pulse = pulses.of("a@1", "door")
    assert pulse.minutes == [(100, 60, 7), (101, 60, 0), (102, 60, 0), (103, 60, 3)]
    assert [(each.start, each.end, each.frames, each.open) for each in pulse.events] == [
        (6237, 6239, 3, True),
        (6009, 6013, 4, False),
    ]
    assert (pulse.images_a_minute, pulse.silent) == (59, False)
    clock[0] += 60
    assert pulses.of("a@1", "door").silent


def test_a_gallery_keeps_whole_files_only_within_its_budget():
    rings = MemoryRings(3600)
    gallery = Gallery(rings, ServiceSettings(gallery_size=5, gallery_mb=1))
    for number in range(4):
        result = {"filename": str(number), "score": 9, "p_value": 0.01, "ood": True}
        gallery.record(
            "a@1", "door", [(Upload(str(number), bytes([number]) * 400_000), Entry(result=result, thumbnail="data:"))]
        )
    kept = gallery.of("a@1", "door")
    assert (len(kept), len(rings.read("originals:a@1", "door"))) == (4, 2)
    assert gallery.original("a@1", "door", kept[1].id).data[0] == 2


def test_a_batch_keeps_its_images_only_if_asked(server):
    for keep in (False, True):
        job = server.submit({"a.png": NORMAL, "b.png": STRANGE}, params={"keep_images": keep}).json()["id"]
        server.ended(job)
        look = server.http.get(f"/page/jobs/{job}/images/1?original=true")
        assert (look.status_code, keep) in ((404, False), (200, True))
    assert base64.b64decode(look.json()["original"]) == STRANGE


def test_the_most_similar_picture_is_found_and_a_detector_can_do_without(detector, tmp_path):
    store, (name, picture) = Store(tmp_path), detector.album.normal[5]
    store.save(detector, "shop")
    twin = noisy(scenes(320)[int(name[1:])], 6)
    (scored,) = Scorer(store.load("shop"), compare=True).stream(Data(twin))
    assert scored.similar == (name, picture)

    (tmp_path / "detectors/shop/1/album.safetensors").write_bytes(b"cut")
    assert store.load("shop").score(twin) == detector.score(twin)
    private = Detector.fit(scenes(10, side=8), spaces=["pixels"], pictures=False).calibrate(scenes(50, 1, 8))
    store.save(private, "private")
    assert [path.parts[-3] for path in tmp_path.rglob("album*")] == ["shop"]
