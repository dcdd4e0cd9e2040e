import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pytest
import torch
import transformers

from oodflow import Detector, OodflowError, Store
from oodflow.encoders.backbone import BackboneEncoder
from oodflow.runtimes import graphs, reduced
from oodflow.runtimes.quantising import quantised
from oodflow.storage.legacy.backbone import DynamicInt8, FirstBackbone
from support.pictures import scenes
from support.processes import OODFLOW

TINY = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
ARCHITECTURES = {
    "vit": lambda: transformers.ViTModel(transformers.ViTConfig(**TINY, intermediate_size=8), add_pooling_layer=False),
    "resnet": lambda: transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], image_size=32)
    ),
}


def save_backbone(architecture, folder, seed):
    torch.manual_seed(seed)
    ARCHITECTURES[architecture]().save_pretrained(folder)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_folders_weights_are_stored_and_without_them_other_weights_are_refused(tmp_path, architecture):
    save_backbone(architecture, tmp_path / "model", seed=0)
    detector, store = Detector.fit(scenes(60), spaces=[f"hf:{tmp_path}/model"]), Store(tmp_path / "store")
    store.save(detector, "own")
    save_backbone(architecture, tmp_path / "model", seed=1)
    assert store.load("own").score(scenes(3, seed=1), explain=True) == detector.score(scenes(3, seed=1), explain=True)

    detector.space().encoder.files.clear()  # as release 0.1.0 stored it
    store.save(detector, "own")
    with pytest.raises(OodflowError, match="not those that this detector was fitted with"):
        store.load("own")


def test_a_processors_file_gives_the_normalisation_but_not_to_a_detector_fitted_without_it(tmp_path):
    save_backbone("vit", tmp_path, seed=0)
    processor = {"image_processor": {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "size": 32}}
    (tmp_path / "processor_config.json").write_text(json.dumps(processor))
    new = BackboneEncoder.plain(f"hf:{tmp_path}", torch.device("cpu"))
    first_format = FirstBackbone.Config(**new.config.model_dump() | {"preprocessing": None})
    old = FirstBackbone(first_format, torch.device("cpu"), {})
    black = torch.zeros((1, 1, 1, 3), dtype=torch.uint8)
    seen = [each.backbone.normaliser(black)[0, 0].item() for each in (new, old)]
    assert seen == pytest.approx([-2, -0.485 / 0.229])


def test_a_model_that_masks_at_random_is_refused(tmp_path):
    transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY, intermediate_size=8)).save_pretrained(tmp_path)
    with pytest.raises(OodflowError, match="other features each time"):
        Detector.fit(scenes(12), spaces=[f"hf:{tmp_path}"])


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-6), ("bfloat16", 0.005), ("int8", 0.015)])
def test_a_product_is_as_near_as_its_precision_allows_for_large_and_small_tokens(precision, error):
    torch.manual_seed(0)
    inputs, weight = (torch.randn(2, 9, 64) + 1) * torch.logspace(-3, 3, 9)[:, None], torch.randn(40, 64)
    exact = inputs.double() @ weight.double().T
    product = DynamicInt8 if precision == "int8" else partial(reduced.product, precision=precision)
    found = product(weight, torch.zeros(40))(inputs)
    assert error / 100 < ((found - exact).norm(dim=2) / exact.norm(dim=2)).max() < error
    bias = torch.arange(40.0)
    torch.testing.assert_close(product(weight, bias)(torch.zeros(1, 64))[0], bias)


def test_a_quantised_graph_is_near_its_network_and_no_pair_of_its_products_overflows_16_bits():
    torch.manual_seed(0)
    convolutions = [torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3)]
    network = torch.nn.Sequential(*convolutions, torch.nn.Linear(8, 24)).requires_grad_(False)
    *images, new = torch.rand(9, 1, 3, 12, 12).numpy()
    graph = quantised(graphs.exported(network, [torch.tensor(new)]), images)
    exact, (found,) = network(torch.tensor(new)).numpy(), graphs.Graph(graph)(new)
    assert 1e-4 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < 0.03

    constants = map(onnx.numpy_helper.to_array, onnx.load_from_string(graph).graph.initializer)
    weights = [each.astype(int) for each in constants if each.dtype == np.int8 and each.ndim == 4]
    assert len(weights) == 2
    assert all(2 * 255 * np.abs(each).max() < 2**15 for each in weights)


def test_a_quantised_bias_is_whole_steps_of_its_products_so_that_no_runtime_rounds_it():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3))
    images = torch.rand(8, 1, 3, 12, 12)
    graph = onnx.load_from_string(quantised(graphs.exported(network, [images[0]]), images.numpy())).graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    steps = {node.output[0]: constants[node.input[1]] for node in graph.node if node.op_type == "DequantizeLinear"}
    pixels, weight, bias = graph.node[-1].input
    levels = constants[bias] / (steps[pixels] * steps[weight])
    assert levels == pytest.approx(levels.round(), abs=0.01)
    assert constants[bias] == pytest.approx(network[-1].bias.tolist(), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_precision_belongs_to_the_detector_and_serves_on_hardware_that_lacks_it(oodflow, tmp_path, precision):
    save_backbone("vit", tmp_path / "model", seed=0)
    np.save("normal.npy", scenes(60))
    np.save("new.npy", new := scenes(8, seed=1))
    assert oodflow("fit", "normal.npy", "--name", "own", "--space", "hf:model", "--precision", precision)[0] == 0
    detector = Store().load("own")
    assert detector.calibrate(scenes(60, seed=2)).precision == precision
    here, full = ([r.score for r in d.score(new)] for d in (detector, Detector.fit(scenes(60), spaces=["hf:model"])))
    assert here != pytest.approx(full, abs=1e-5)
    assert here == pytest.approx(full, abs=0.3)

    command = [*OODFLOW, "score", "own", "new.npy", "--format", "jsonl"]
    for capability in ("avx2", "default"):  # with int8 products but no VNNI or bfloat16, and with neither
        older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": capability}
        lines = subprocess.check_output(command, env=older).splitlines()
        assert [json.loads(line)["score"] for line in lines] == pytest.approx(here, abs=0.1)


def test_a_precision_that_would_change_nothing_is_refused():
    with pytest.raises(OodflowError, match="int8 is for the dinov2, resnet18, hf: and timm: spaces"):
        Detector.fit(scenes(50), spaces=["pixel-ae"], precision="int8")
    with pytest.raises(OodflowError, match="bfloat16 is for the dinov2, hf: and timm: spaces"):
        Detector.fit(scenes(50), preset="fast", precision="bfloat16")


def test_a_backbone_that_cannot_be_had_names_the_ways_round(tmp_path):
    with pytest.raises(OodflowError, match=r"--space pixel-ae.*hf:FOLDER"):
        Detector.fit(scenes(50), spaces=[f"hf:{tmp_path}"])


@pytest.mark.parametrize("hub", [{"HF_HUB_OFFLINE": "1"}, {"HF_ENDPOINT": "http://127.0.0.1:9"}], ids=["off", "down"])
def test_a_cached_model_without_its_preprocessing_is_refused_when_the_hub_cannot_be_asked(tmp_path, hub):
    commit = "0" * 40
    save_backbone("vit", tmp_path / "models--some--vit/snapshots" / commit, seed=0)
    code = "from oodflow.encoders.hub import Place\n"
    code += f"Place('some/vit', '{commit}').optional_file('preprocessor_config.json')"
    environment = os.environ | hub | {"HF_HUB_CACHE": str(tmp_path)}
    said = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True).stderr
    assert "its preprocessor_config.json is not in the cache, and the hub cannot be reached" in said
    assert "Retrying" not in said
