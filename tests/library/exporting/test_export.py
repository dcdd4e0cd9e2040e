import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image

from oodflow import Detector, Store
from oodflow.explain.boxes import over_the_whole, regions
from oodflow.exporting.framing import Framing
from oodflow.exporting.wiring import Wire, Wiring
from oodflow.inputs.decode import decode
from oodflow.inputs.specs import AreaRule, Detail, Mask, Overview
from oodflow.inputs.view import View
from oodflow.inputs.window import Window
from support.pictures import plates, scenes, scratched
from support.processes import ROOT

pytestmark = pytest.mark.slow

DISC = Image.fromarray(np.hypot(*(np.indices((128, 192)) - [[[60]], [[100]]])) < 55)
VIEWS = {
    "whole": View(size=(600, 400), resolution=200),
    "window": View(size=(600, 400), resolution=400, window=Window(low=30, high=140, white=255)),
    "region": View(size=(600, 400), roi=(33, 21, 547, 301), resolution=150),
    "mask": View.around((600, 400), None, DISC).model_copy(update={"resolution": 120}),
}
ALONE = """
import json, sys
sys.modules["torch"] = sys.modules["oodflow"] = None
import numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
names = [output.name for output in session.get_outputs()]
found = (session.run(None, {"image": image[None]}) for image in numpy.load(sys.argv[2]).values())
print(json.dumps([{name: each[0].tolist() for name, each in zip(names, outputs)} for outputs in found]))
"""


def specs_of(view):
    pictures = [Detail(), Overview(32, 48), Detail(AreaRule(90**2, 14, 1000))]
    return [*pictures, Mask(Overview(9, 7)), Mask(pictures[0], 8), Mask(pictures[2], 14)] if view.mask else pictures


def framing_session(view, heat):
    framing = Framing(view, Wire(wiring := Wiring(), "image"))
    wires = [framing.over_the_whole(wiring.constant(heat)), framing.first_box(wiring.constant(heat))]
    wires = [wire.cast() for wire in (*wires, *map(framing.input, specs_of(view)))]
    outputs = [(wire, helper.make_tensor_value_info(str(n), TensorProto.DOUBLE, None)) for n, wire in enumerate(wires)]
    model = wiring.model(helper.make_tensor_value_info("image", TensorProto.UINT8, [1, "h", "w", 3]), outputs)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_graph_sees_the_very_pixels_that_the_detector_does(view):
    random = np.random.default_rng(0)
    session = framing_session(view, heat := 2 * random.random((5, 8)))
    any_shape = [] if view.roi else [(1, 1), (3, 900), (513, 513), (2051, 2077)]
    for height, width in [(400, 600), (41, 61), (1101, 1650), *any_shape]:
        image = random.integers(256, size=(height, width, 3), dtype=np.uint8)
        frame = decode(Image.fromarray(image), view=view)
        spread, box, *inputs = session.run(None, {"image": image[None]})
        for spec, found in zip(specs_of(view), inputs, strict=True):
            np.testing.assert_array_equal(found[0], spec.array(frame))
        np.testing.assert_array_equal(spread, over_the_whole(heat, frame))
        assert tuple(box) == regions(heat, frame)[0].box


def test_a_graph_with_a_region_refuses_an_image_of_another_shape():
    with pytest.raises(Exception, match="the image must have the shape of those"):
        framing_session(VIEWS["region"], np.ones((2, 2))).run(None, {"image": np.zeros((1, 400, 400, 3), np.uint8)})


def exported_results(oodflow, detector, images):
    Store().save(detector, "own")
    status, _, said = oodflow("export", "own", "--output", "own.onnx")
    assert status == 0, said
    assert "The tolerance is" in said
    np.savez("images.npz", *images)
    return json.loads(subprocess.check_output([sys.executable, "-c", ALONE, "own.onnx", "images.npz"]))


def test_an_export_agrees_with_a_taught_detector_and_needs_neither_oodflow_nor_torch(oodflow, inspector):
    marked = [scratched(each, (20 + 9 * n, 30, 24, 24)) for n, each in enumerate(plates(5, seed=1))]
    cut = [scratched(each, (30, 90 - 5 * n, 90, 4)) for n, each in enumerate(plates(4, seed=2))]
    taught = inspector.teach(fine=marked[:3], defect=cut[:2])
    images = [*plates(4, seed=3), *marked[3:], *cut[2:], plates(1, seed=4)[0, :, :100]]
    found, expected = exported_results(oodflow, taught, images), taught.score(images, explain=True)

    assert [list(each) for each in found] == [["score", "p_value", "heatmap", "box"]] * len(images)
    assert [each["score"] for each in found] == pytest.approx([each.score for each in expected], abs=0.01)
    assert [each["p_value"] for each in found] == [each.p_value for each in expected]
    assert {each.ood for each in expected} == {False, True}
    np.testing.assert_allclose(found[6]["heatmap"], expected[6].heatmap.values, atol=0.01)
    assert tuple(found[6]["box"]) == expected[6].regions[0].box


def test_an_export_of_a_masked_int8_detector_is_within_its_tolerance(oodflow):
    options = {"spaces": ["resnet18"], "resolution": 112, "mask": DISC, "precision": "int8", "device": "cpu"}
    detector, (other, good) = Detector.fit(plates(20), **options), plates(2, seed=1)
    images = [good, scratched(good, (0, 0, 30, 128)), scratched(other, (90, 50, 20, 20))]
    found, expected = exported_results(oodflow, detector, images), detector.score(images, explain=True)

    assert [each["score"] for each in found] == pytest.approx([each.score for each in expected], abs=0.3, rel=0.05)
    assert found[0] == found[1]
    assert np.shape(found[2]["heatmap"]) == np.shape(expected[2].heatmap.values)
    assert [each.ood for each in expected] == [False, False, True]


def test_an_export_of_a_16_bit_detector_takes_16_bits(oodflow):
    def counts(images):
        return list((20_000 + 9 * images.astype(np.uint16))[..., :1].repeat(3, -1))

    detector = Detector.fit(counts(scenes(20)), spaces=["resnet18"], device="cpu")
    images = counts(np.stack([scenes(1, seed=1)[0], scratched(scenes(1, seed=2)[0], (4, 4, 20, 20))]))
    found = exported_results(oodflow, detector, images)
    assert onnxruntime.InferenceSession("own.onnx").get_inputs()[0].type == "tensor(uint16)"
    assert [each["score"] for each in found] == pytest.approx([each.score for each in detector.score(images)], abs=0.01)


@pytest.mark.parametrize(("release", "name"), [("0.1.0", "default"), ("0.2.0", "default"), ("0.2.0", "int8")])
def test_an_export_of_what_a_release_stored_gives_its_recorded_scores(oodflow, tmp_path, release, name):
    """The other stored detectors have the `pixels` space, which cannot be exported."""
    folder = ROOT / "tests/releases" / release
    shutil.copytree(folder / "store", tmp_path / "store")
    jobs = [job for job in sorted(folder.glob("store/jobs/*")) if (job / "results").exists()]
    (job,) = [job for job in jobs if json.loads((job / "job.json").read_bytes())["detector"] == name]
    entries = [entry for chunk in sorted(job.glob("results/*")) for entry in json.loads(chunk.read_bytes())["entries"]]
    # A large JPEG is decoded at a reduced size, so its pixels are not those that a graph is given.
    recorded = [entry["result"] for entry in entries if "score" in entry["result"]]
    recorded = [result for result in recorded if result["filename"].endswith(".png")]
    images = [np.asarray(Image.open(folder / "images" / result["filename"]).convert("RGB")) for result in recorded]
    found = exported_results(oodflow, Store().load(name), images)
    tolerance = {"abs": 0.3, "rel": 0.05} if name == "int8" else {"abs": 0.01, "rel": 0.001}
    assert len(found) == 2
    assert [each["score"] for each in found] == pytest.approx([each["score"] for each in recorded], **tolerance)


def test_an_export_that_disagrees_is_not_written(oodflow, monkeypatch, tmp_path):
    Store().save(Detector.fit(scenes(20), spaces=["resnet18"], device="cpu"), "own")
    made = Framing.input
    monkeypatch.setattr(Framing, "input", lambda *both: (made(*both).cast() / 2).cast(np.uint8))
    status, _, said = oodflow("export", "own", "--output", "own.onnx")
    assert (status, "disagrees with the detector" in said) == (1, True)
    assert not list(tmp_path.glob("*onnx*"))


@pytest.mark.parametrize(
    ("output", "cause"),
    [("own.pt", "end its name with .oodflow or .onnx"), ("own.onnx", "the pixels space cannot be exported")],
)
def test_what_cannot_be_exported_is_refused_with_the_cause(oodflow, output, cause):
    Store().save(Detector.fit(scenes(20, side=8), spaces=["pixels"], device="cpu"), "own")
    status, _, said = oodflow("export", "own", "--output", output)
    assert (status, cause in said) == (1, True)
