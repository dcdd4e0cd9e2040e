"""The decoder of a GPU. torchvision decodes on a CPU too, so all its steps run without one."""

import numpy as np
import pytest
import torch
from PIL import Image

from oodflow import Detector, Store
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.frames import resized
from oodflow.inputs.specs import AreaRule, Detail, Overview
from oodflow.inputs.view import View
from oodflow.progress import silent
from oodflow.runtimes.batching import resized_on_device, stacked
from oodflow.runtimes.device_decoding import decoded_on_device
from support.pictures import encoded, plates, scenes, scratched

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
VIEWS = [View(size=(640, 640), resolution=200), View(size=(640, 640), roi=(33, 21, 547, 301), resolution=150)]
JPEGS = [encoded(image, "JPEG", quality=92) for image in scenes(3, side=640)]


def outcomes(files, view, device):
    batches = decoded_on_device(Data(files), view, 4, torch.device(device), True, silent)
    return [outcome for batch in batches for _, outcome in batch]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("view", VIEWS, ids=["whole", "region"])
def test_its_pixels_are_within_a_level_or_two_of_pillows(view, device):
    specs = [Detail(), Detail(AreaRule(112**2, 14, 1000)), Overview(32, 32), Overview(200, 256)]
    frames = outcomes(JPEGS, view, device)
    expected = [decode(file, view=view) for file in JPEGS]
    assert all(frame.resident for frame in frames)
    assert [(frame.size, frame.box) for frame in frames] == [(frame.size, frame.box) for frame in expected]
    found = stacked(frames, specs, torch.device(device))
    for spec, pillows in stacked(expected, specs, torch.device("cpu")).items():
        differences = (found[spec].cpu().float() - pillows).abs()
        assert differences.mean() < 0.7
        assert differences.flatten().quantile(0.99) <= 2


@pytest.mark.parametrize("size", [(32, 32), (192, 48), (250, 140)])
def test_its_resizing_rounds_as_pillows_does(size):
    (image,) = plates(1)
    (found,) = resized_on_device(torch.tensor(image).permute(2, 0, 1)[None].float(), size).numpy()
    assert np.mean(found != resized(image, size)) < 0.01


@pytest.mark.parametrize("device", DEVICES)
def test_every_other_file_gets_what_pillow_makes_of_it_in_its_place(device):
    exif = Image.Exif()
    exif[274] = 6
    image = scenes(1, side=640)[0]
    others = [
        encoded(image),
        encoded(image, "JPEG", exif=exif),
        encoded(Image.fromarray(image).convert("CMYK"), "JPEG"),
    ]
    broken = [JPEGS[0][:5000], b"text", JPEGS[0][:300] + b"\xff\xd9"]
    first, *found, last = outcomes([JPEGS[0], *others, *broken, image], VIEWS[0], device)
    assert first.resident and not last.resident
    for frame, file in zip(found[:3], others, strict=True):
        np.testing.assert_array_equal(frame.detail, decode(file, view=VIEWS[0]).detail)
    assert ["not an image" in str(error) or "truncated" in str(error) for error in found[3:]] == [True] * 3


@needs_cuda
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("float16", 0.3)])
def test_a_default_detector_that_was_fitted_and_taught_on_a_gpu_scores_the_same_on_a_cpu(
    tmp_path, precision, tolerance
):
    flawed = [scratched(image, (150, 30, 10, 10)) for image in plates(8, seed=1)]
    fitted = Detector.fit(plates(40), precision=precision, device="cuda").teach(defect=flawed[:4], fine=flawed[0][::-1])
    Store(tmp_path).save(fitted, "part")
    files = [encoded(image) for image in (*plates(4, seed=2), *flawed[4:])]
    on_cpu = [result.score for result in Store(tmp_path).load("part", device="cpu").score(files)]
    assert [result.score for result in fitted.score(files)] == pytest.approx(on_cpu, abs=tolerance, rel=tolerance / 10)


@needs_cuda
def test_the_network_never_waits_for_a_gpu():
    detector = Detector.fit(plates(10), precision="float16", epochs=1, device="cuda")
    frames = [decode(image, view=detector.view) for image in plates(4, seed=1)]
    inputs = stacked(frames, detector.network.inputs, detector.executor.device).values()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.no_grad():
            output = detector.network(*inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert output.score.isfinite().all()
