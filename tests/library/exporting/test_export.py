import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image

from oodflow import Detector, Store
from oodflow.explain.boxes import over_the_whole
from oodflow.exporting import graph
from oodflow.exporting.framing import Framing
from oodflow.exporting.wiring import Wire, Wiring
from oodflow.inputs.decode import decode
from oodflow.inputs.frames import stretched
from oodflow.inputs.view import View
from oodflow.inputs.window import Window
from support.pictures import plates, scenes, scratched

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


def framing_session(view, heat):
    framing = Framing(view, Wire(wiring := Wiring(), "image"))
    wires = [framing.detail(), framing.stretched(32, 48), framing.visible(wiring.constant(9), wiring.constant(7))]
    wires = [wire.cast() for wire in (*wires, framing.over_the_whole(wiring.constant(heat)))]
    outputs = [(wire, helper.make_tensor_value_info(str(n), TensorProto.DOUBLE, None)) for n, wire in enumerate(wires)]
    model = wiring.model(helper.make_tensor_value_info("image", TensorProto.UINT8, [1, "h", "w", 3]), outputs)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_graph_sees_the_very_pixels_that_the_detector_does(view):
    random = np.random.default_rng(0)
    session = framing_session(view, heat := random.random((5, 8)))
    any_shape = [] if view.roi else [(1, 1), (3, 900), (513, 513), (2051, 2077)]
    for height, width in [(400, 600), (41, 61), (1101, 1650), *any_shape]:
        image = random.integers(256, size=(height, width, 3), dtype=np.uint8)
        frame = decode(Image.fromarray(image), view=view)
        detail, small, visible, spread = session.run(None, {"image": image[None]})
        np.testing.assert_array_equal(detail[0], frame.detail)
        np.testing.assert_array_equal(small, stretched([frame], 32, 48))
        np.testing.assert_array_equal(visible[0], frame.visible_cells(9, 7))
        np.testing.assert_array_equal(spread, over_the_whole(heat, frame))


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

    assert [list(each) for each in found] == [["score", "p_value", "heatmap"]] * len(images)
    assert [each["score"] for each in found] == pytest.approx([each.score for each in expected], abs=0.01)
    assert [each["p_value"] for each in found] == [each.p_value for each in expected]
    assert {each.ood for each in expected} == {False, True}
    np.testing.assert_allclose(found[6]["heatmap"], expected[6].heatmap.values, atol=0.01)


def test_an_export_of_a_masked_int8_detector_is_within_its_tolerance(oodflow):
    options = {"spaces": ["resnet18"], "resolution": 112, "mask": DISC, "precision": "int8", "device": "cpu"}
    detector, (other, good) = Detector.fit(plates(20), **options), plates(2, seed=1)
    images = [good, scratched(good, (0, 0, 30, 128)), scratched(other, (90, 50, 20, 20))]
    found, expected = exported_results(oodflow, detector, images), detector.score(images, explain=True)

    assert [each["score"] for each in found] == pytest.approx([each.score for each in expected], abs=0.3, rel=0.05)
    assert found[0] == found[1]
    assert np.shape(found[2]["heatmap"]) == np.shape(expected[2].heatmap.values)
    assert [each.ood for each in expected] == [False, False, True]


def test_an_export_that_disagrees_is_not_written(oodflow, monkeypatch, tmp_path):
    Store().save(Detector.fit(scenes(20), spaces=["resnet18"], device="cpu"), "own")
    picture = graph._picture
    monkeypatch.setattr(graph, "_picture", lambda *both: (picture(*both).cast() / 2).cast(np.uint8))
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
