"""A tiny detector of each space and recipe. Pretrained networks are small, and have random weights."""

import diffusers
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from oodflow import Detector, OodflowError, Store
from oodflow.monitoring.drift import LEAST_COUNT
from support.pictures import assert_same_results, encoded, noisy, npy, plates, scenes, scratched, touches
from support.processes import Cluster

pytestmark = pytest.mark.slow

OPTIONS = {"fast": {"epochs": 1}, "paper": {"epochs": 1, "width": 8}}
DECODED_SIDE = {"pixels": 8, "pixel-ae": 32, "perceptual-ae": 224}
FEATURES = {"efficientnet": 1792, "perceptual-ae": 28 * 28, "pixels": 3 * 8 * 8}
FRESH = scenes(2, seed=1, side=8)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("spaces")) as cluster:
        started = cluster.service("embedded")
        started.store = Store(cluster.store)
        yield started


@pytest.fixture(scope="module")
def spaces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    b4 = timm.create_model("efficientnet_b4")
    b4.pretrained_cfg["input_size"] = (3, 32, 32)
    with torch.no_grad():  # batch norm needs statistics, or every feature is zero
        for _ in range(20):
            b4(torch.randn(8, 3, 32, 32))
    timm.models.save_for_hf(b4, folder / "b4", safe_serialization=True)
    diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[4] * 4,
        latent_channels=1,  # the real 4 make a fit take a minute
        norm_num_groups=2,
        mid_block_add_attention=False,
    ).save_pretrained(folder / "vae")
    vit = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    transformers.Dinov2Model(vit).save_pretrained(folder / "vit")
    sources = {"efficientnet": "b4", "perceptual-ae": "vae", "hf": "vit"}
    return {kind: f"{kind}:{folder / source}" for kind, source in sources.items()}


def assert_no_drift(service, name, space, normal):
    service.score(npy(normal), detector=name, timeout=60).raise_for_status()
    report = service.http.get(f"/v1/detectors/{name}/drift").json()
    assert report["count"] >= LEAST_COUNT, "with fewer, nothing is tested"
    assert (report["drift"], list(report["signed_bhattacharyya"])) == (False, [space])


@pytest.mark.parametrize("recipe", OPTIONS)
@pytest.mark.parametrize("kind", ["pixels", "pixel-ae", "efficientnet", "perceptual-ae", "hf"])
def test_each_space_and_recipe_is_stored_served_and_sampled(service, spaces, kind, recipe):
    space, name = spaces.get(kind, kind), f"{kind}-{recipe}"
    detector = Detector.fit(
        scenes(50 if recipe == "paper" else 15, side=8), spaces=[space], recipe=recipe, **OPTIONS[recipe]
    )
    service.store.save(detector, name)

    together = service.score(*map(encoded, FRESH), detector=name, explain=True).json()["results"]
    assert_same_results(together, [detector.score(image)[0].to_dict() for image in FRESH])
    assert together[0]["spaces"][space]["log_likelihood"] != together[1]["spaces"][space]["log_likelihood"]
    if recipe == "fast":
        assert_no_drift(service, name, space, scenes(30, seed=2, side=8))
    else:
        assert service.http.get(f"/v1/detectors/{name}/drift").json()["count"] > 0
        assert [reason["signal"] for reason in together[0]["reasons"]] == [f"{space}/likelihood"]
    if kind in FEATURES:
        assert detector.space().encoder.config.width == FEATURES[kind]
    if side := DECODED_SIDE.get(kind):
        assert detector.sample(2).shape == (2, side, side, 3)
    else:
        with pytest.raises(OodflowError, match="cannot turn features back"):
            detector.sample(2)


def test_the_paper_recipe_is_fitted_over_http(service):
    route, files = "/v1/detectors?name=sent&space=pixels&epochs=1&width=8", {"files": npy(scenes(50, side=8))}
    refused = service.http.post(route, files=files)
    assert (refused.status_code, "paper recipe" in refused.json()["detail"]) == (422, True)

    job = service.http.post(f"{route}&recipe=paper", files=files).json()["id"]
    assert service.ended(job)["status"] == "succeeded"
    assert service.store.load("sent").manifest.scorers[0].settings["flow"]["kind"] == "paper"


def test_a_region_and_mask_are_fitted_over_http_and_whole_frames_get_boxes(service):
    route, flaw = "/v1/detectors?name=part&preset=fast&resolution=128&roi=64,0,128,128&epochs=1", (150, 30, 10, 10)
    mask = np.full((128, 192), 255, np.uint8)
    mask[100:] = 0
    mask[40:50, 70:80] = 0
    job = service.http.post(route, files={"files": npy(plates(50)), "mask": encoded(mask)}).json()["id"]
    assert service.ended(job)["summary"]["smallest_flaw"] == 8
    described = service.http.get("/v1/detectors/part").json()
    assert [described[key] for key in ("preset", "roi", "masked")] == ["fast", [64, 0, 128, 100], True]

    bad = encoded(scratched(plates(1, seed=1)[0], flaw))
    (live,) = service.score(bad, detector="part").json()["results"]
    assert touches(live["regions"][0]["box"], flaw)
    job = service.submit({"bad.png": bad}, "part").json()["id"]
    assert service.results(job)[0]["regions"] == live["regions"]
    row = service.http.get(f"/v1/jobs/{job}/results?format=csv").text.splitlines()[1]
    assert ",".join(map(str, live["regions"][0]["box"])) in row and live["reason"] in row


def test_a_lesson_over_http_makes_a_version_and_counts_before_and_after(service, detector):
    service.store.save(detector, "pupil")
    route, grainy = "/v1/detectors/pupil/teach", noisy(scenes(4, seed=1), 12)
    files = [("fine", encoded(grainy[0])), ("defect", encoded(scenes(1)[0] // 4)), ("fine", npy(grainy[1:3]))]
    job = service.ended(service.http.post(route, files=files).json()["id"])
    lesson = job["summary"]["lesson"]
    assert (job["kind"], job["version"], lesson["based_on"]) == ("teach", 2, "pupil@1")
    counts = [lesson[kind][when] for kind in ("fine", "defect") for when in ("flagged_before", "flagged_after")]
    assert counts == [3, 0, 1, 1]
    assert service.score(encoded(grainy[0]), detector="pupil").json()["results"][0]["ood"] is False

    assert service.ended(service.http.post(f"{route}?alpha=0.05").json()["id"])["version"] == 3
    described = service.http.get("/v1/detectors/pupil").json()
    assert (described["alpha"], len(described["lessons"])) == (0.05, 2)
    refusals = [
        ({}, "nothing to teach"),
        ({"files": {"files": b"x"}}, "'fine' or 'defect'"),
        ({"content": b"x", "params": {"alpha": 0.1}}, "send a form"),
    ]
    for request, cause in refusals:
        assert cause in service.http.post(route, **request).json()["detail"]


def test_a_pcf_detector_is_fitted_served_calibrated_and_walked(service, oodflow):
    route, files = "/v1/detectors?name=pcf&space=pixel-ae&epochs=2&density=pcf", {"files": npy(scenes(100))}
    refused = service.http.post(f"{route}&recipe=paper", files=files)
    assert (refused.status_code, "fast recipe" in refused.json()["detail"]) == (422, True)
    assert service.ended(service.http.post(route, files=files).json()["id"])["status"] == "succeeded"

    detector, images = service.store.load("pcf"), [*scenes(2, seed=1), *noisy(scenes(1, seed=2), 60)]
    together = service.score(*map(encoded, images), detector="pcf", explain=True).json()["results"]
    assert_same_results(together, [detector.score(image)[0].to_dict() for image in images])
    assert together[2]["ood"] and all(1 <= result["local_rank"] <= 8 for result in together[:2])
    assert detector.score(images)[0].local_rank is None
    assert_no_drift(service, "pcf", "pixel-ae", scenes(30, seed=4))
    service.score(npy(noisy(scenes(40, seed=5), 60)), detector="pcf", timeout=60)
    assert service.http.get("/v1/detectors/pcf/drift").json()["drift"] is True
    assert detector.calibrate(scenes(300, seed=3)).alpha == 0.01

    Store().save(detector, "pcf")
    assert oodflow("sample", "pcf", "--contours", 3, "--output", "walks.png")[0] == 0
    assert Image.open("walks.png").size == (11 * 66 - 2, 3 * 66 - 2)
    assert "has 8 contours" in oodflow("sample", "pcf", "--contours", 9, "--output", "more.png")[2]
    assert "--density pcf" in oodflow("sample", "demo", "--contours", 1, "--output", "none.png")[2]
