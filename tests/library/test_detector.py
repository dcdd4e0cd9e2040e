import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from oodflow import Detector, OodflowError, Store
from oodflow.store import PACKAGED
from support.pictures import assert_same_results, noisy, scenes

FRESH = scenes(40, seed=1)
MIXED = [*FRESH, *scenes(40, seed=2), *noisy(FRESH[:5], 40), np.zeros((5, 700), np.uint8)]


def results(detector, images, **options):
    return [result.to_dict() for result in detector.score(images, **options)]


@pytest.mark.parametrize("name", ["detector", "demo"])
def test_an_image_scores_the_same_alone_and_in_a_batch(request, name):
    detector = request.getfixturevalue(name)
    assert_same_results([results(detector, image)[0] for image in MIXED[-12:]], results(detector, MIXED)[-12:])


def test_saving_changes_no_score(tmp_path):
    detector = Detector.fit(scenes(60), spaces=["pixel-ae"], epochs=1, device="cpu")  # the shared one has been saved
    Store(tmp_path).save(detector, "kept")
    assert results(Store(tmp_path).load("kept", device="cpu"), MIXED) == results(detector, MIXED)


def test_a_host_programs_loose_arithmetic_changes_no_score_and_is_never_touched(detector):
    exact = [result.score for result in detector.score(MIXED)]
    seen = []
    hook = detector.network.register_forward_hook(lambda *_: seen.append(torch.get_float32_matmul_precision()))
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            assert [result.score for result in detector.score(MIXED)] == pytest.approx(exact, abs=1e-3)
    finally:
        torch.set_float32_matmul_precision("highest")
        hook.remove()
    assert set(seen) == {"medium"}


@pytest.mark.parametrize("room", [0, 5])
def test_batches_halve_until_they_fit_in_memory(detector, monkeypatch, room):
    expected = results(detector, MIXED)
    forward = detector.network.forward

    def cramped(*inputs, **options):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError
        return forward(*inputs, **options)

    monkeypatch.setattr(detector.network, "forward", cramped)
    with nullcontext() if room else pytest.raises(OodflowError, match="lacks the memory for one image"):
        assert_same_results(results(detector, MIXED), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("density", ["cfm", "pcf"])
def test_a_detector_fitted_on_a_gpu_scores_the_same_on_a_cpu(tmp_path, density):
    fitted = Detector.fit(scenes(320), density=density, epochs=4, device="cuda")
    Store(tmp_path).save(fitted, "kept")
    assert_same_results(results(Store(tmp_path).load("kept", device="cpu"), MIXED), results(fitted, MIXED))


def test_300_images_reach_one_percent_and_the_rate_holds(detector):
    low, high = detector.false_alarm_interval
    found = detector.score(scenes(2000, seed=3))
    assert detector.alpha == 0.01
    assert low <= np.mean([result.ood for result in found]) <= high
    assert np.mean([result.p_value for result in found]) == pytest.approx(0.5, abs=0.08)


def test_the_demo_judges_its_samples_as_they_are_named(demo):
    found = demo.score(PACKAGED / "samples")
    assert len(found) == 8
    assert [result.ood for result in found] == ["strange-" in result.filename for result in found]


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("shape", [(1, 1), (28, 28), (2, 900, 3)])
def test_a_blank_image_is_finite_and_strange(demo, level, shape):
    (result,) = demo.score(np.full(shape, level, np.uint8))
    assert result.ood
    assert np.isfinite([result.score, *result.spaces["pixel-ae"].model_dump().values()]).all()


def test_the_score_keeps_ranking_below_the_p_values_floor(detector):
    mild, wild = detector.score([noisy(FRESH[0], 30), noisy(FRESH[0], 90)])
    assert mild.p_value == wild.p_value
    assert 0 < mild.margin < wild.margin
    assert wild.margin - mild.margin == pytest.approx(wild.score - mild.score)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda image: Image.fromarray(image).filter(ImageFilter.GaussianBlur(1.5)), "out of focus"),
        (lambda image: noisy(image, 20), "noisy"),
        (lambda image: image // 4, "% darker"),
        (lambda image: image // 100, "a black frame"),
    ],
)
def test_the_first_reason_names_the_change(detector, spoil, words):
    found = detector.score([spoil(image) for image in FRESH[:10]], explain=True)
    assert [words in result.reasons[0].text for result in found] == [True] * 10


def test_the_heat_map_points_at_the_spot(detector):
    spotted = FRESH[0].copy()
    spotted[6:8, 24:26] = 255 * (spotted[6, 24] < 128)
    heat = np.array(detector.score(spotted, explain=True)[0].heatmap.values)
    assert np.unravel_index(heat.argmax(), heat.shape) == (3, 12)


def test_a_p_value_equal_to_alpha_is_flagged(detector):
    """Otherwise a detector at its smallest alpha could flag nothing."""
    (result,) = detector.score(noisy(FRESH[0], 90), alpha=1 / 101)
    assert (result.p_value, result.ood) == (1 / 101, True)


def test_an_alpha_out_of_reach_is_refused_with_the_count(detector):
    with pytest.raises(OodflowError, match="needs 999 calibration images"):
        detector.score(FRESH, alpha=0.001)


def test_scoring_a_file_imports_nothing_that_only_other_work_needs(tmp_path):
    Image.fromarray(FRESH[0]).save(file := tmp_path / "one.png")
    command = [sys.executable, "-X", "importtime", "-m", "oodflow_cli", "score", "demo", file, "--store", tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "torch" in imported
    heavy = {"transformers", "torchvision", "torchdiffeq", "openvino", "onnx", "sklearn", "matplotlib", "fastapi"}
    assert not imported & (heavy | {"scipy.sparse", "scipy.stats", "scipy.fft", "huggingface_hub.file_download"})


def test_importing_the_front_end_and_the_command_loads_no_torch():
    code = "import sys, oodflow, oodflow_cli.main, oodflow_service.app; oodflow.Store; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
