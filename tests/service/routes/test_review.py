import base64

from oodflow import Detector, Store
from oodflow.inputs.data import Data
from oodflow.scorer import Scorer
from support.pictures import NORMAL, STRANGE, noisy, scenes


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
