import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import TensorProto, helper, numpy_helper

from oodflow import Detector, OodflowError, Store
from oodflow.config import FitConfig
from oodflow.encoders.base import FitContext
from oodflow.encoders.onnx_file import OnnxEncoder
from oodflow.encoders.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN
from oodflow.encoders.timm_model import TimmEncoder
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import WHOLE
from oodflow.runtimes.batching import stacked
from support.pictures import noisy, plates, scenes, scratched, touches

CPU = torch.device("cpu")
IMAGE = scenes(1, side=8)[0]


def features(kind, space, image=IMAGE):
    frames = [Frame.of(image)]
    encoder = kind.create(space, FitContext(FitConfig(), WHOLE, frames), CPU)
    return encoder(stacked(frames, encoder.inputs, CPU)).embedding[0].numpy()


def unit(values):
    return np.ravel(values) / np.linalg.norm(values)


def save_classifier(path, shape, kind=TensorProto.FLOAT, **metadata):
    """Its last layer sees its input, laid flat. The weights lie in a second file, as torch saves them."""
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("Gemm", ["flat", "head"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["y"]),
    ]
    head = numpy_helper.from_array(np.ones((2, 8 * 8 * 3), np.float32), "head")
    ends = (
        [helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(
        helper.make_graph(nodes, "own", *ends, [head]), opset_imports=[helper.make_opsetid("", 17)], ir_version=9
    )
    helper.set_model_props(model, metadata)
    onnx.save(model, path, save_as_external_data=True, location="weights.data")
    return f"onnx:{path}"


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        (["n", 3, 8, 8], {}, ((IMAGE / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)),
        ([4, 8, 8, 3], {"mean": "0.5", "std": "[1, 2, 4]"}, (IMAGE / 255 - 0.5) / [1, 2, 4]),
        ([1, 8, 8, 3], {"kind": TensorProto.UINT8}, IMAGE.astype(float)),
    ],
)
def test_an_onnx_classifier_is_fed_as_it_asks_and_read_before_its_last_layer(tmp_path, shape, options, expected):
    found = features(OnnxEncoder, save_classifier(tmp_path / "own.onnx", shape, **options))
    assert found == pytest.approx(unit(expected), abs=1e-6)


def test_an_onnx_file_goes_into_the_store(tmp_path):
    detector = Detector.fit(scenes(40, side=8), spaces=[save_classifier(tmp_path / "own.onnx", [1, 3, 8, 8])])
    for file in list(tmp_path.iterdir()):
        file.unlink()
    Store(tmp_path).save(detector, "own")
    images = [scenes(1, seed=1, side=8)[0], noisy(IMAGE, 90)]
    usual, grainy = detector.score(images)
    assert grainy.score > usual.score
    assert Store(tmp_path).load("own").score(images) == detector.score(images)


def test_a_file_that_is_no_network_of_images_is_refused(tmp_path):
    (tmp_path / "text.onnx").write_text("weights")
    flat = save_classifier(tmp_path / "flat.onnx", [1, 192])
    for space, cause in (
        (flat, "batch of images"),
        (f"onnx:{tmp_path}/text.onnx", "cannot use"),
        ("onnx:no", "No such"),
    ):
        with pytest.raises(OodflowError, match=cause):
            features(OnnxEncoder, space)


def test_a_timm_model_gives_what_its_own_last_layer_sees():
    image, model = scenes(1, side=224)[0], timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
    pixels = torch.tensor((image / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).float().permute(2, 0, 1)[None]
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True).detach().numpy()
    assert features(TimmEncoder, "timm:resnet18.tv_in1k", image) == pytest.approx(unit(expected), abs=1e-5)
    with pytest.raises(OodflowError, match="did you mean resnet18"):
        features(TimmEncoder, "timm:resnt18.tv_in1k")


def test_a_timm_model_is_searched_for_defects(tmp_path):
    torch.manual_seed(0)
    model = timm.create_model("test_convnext", num_classes=0)
    model.pretrained_cfg["input_size"] = (3, 256, 256)
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    detector = Detector.fit(plates(12), spaces=[f"timm:{tmp_path}"], tolerance="none")
    flaw = (140, 30, 20, 20)
    (result,) = detector.score(scratched(plates(1, seed=1)[0], flaw))
    assert result.ood and touches(result.regions[0].box, flaw)


def test_a_network_that_gives_nan_is_refused(tmp_path):
    space = save_classifier(tmp_path / "own.onnx", [1, 3, 8, 8], std="nan")
    with pytest.raises(OodflowError, match="NaN or infinite"):
        Detector.fit(scenes(12, side=8), spaces=[space])
