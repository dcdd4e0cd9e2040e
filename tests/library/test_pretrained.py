import json
import os
import subprocess

import numpy as np
import pytest
import torch
import transformers

from oodflow import Detector, OodflowError, Store
from oodflow.encoders.backbone import BackboneEncoder
from oodflow.runtimes import reduced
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
def test_a_folder_is_a_backbone_and_other_weights_are_refused(tmp_path, architecture):
    save_backbone(architecture, tmp_path / "model", seed=0)
    detector, store = Detector.fit(scenes(60), spaces=[f"hf:{tmp_path}/model"]), Store(tmp_path / "store")
    store.save(detector, "own")
    assert store.load("own").score(scenes(3, seed=1), explain=True) == detector.score(scenes(3, seed=1), explain=True)

    save_backbone(architecture, tmp_path / "model", seed=1)
    with pytest.raises(OodflowError, match="not those that this detector was fitted with"):
        store.load("own")


def test_a_processors_file_gives_the_normalisation_but_not_to_a_detector_fitted_without_it(tmp_path):
    save_backbone("vit", tmp_path, seed=0)
    processor = {"image_processor": {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "size": 32}}
    (tmp_path / "processor_config.json").write_text(json.dumps(processor))
    new = BackboneEncoder(f"hf:{tmp_path}", torch.device("cpu"), None)
    old = BackboneEncoder(f"hf:{tmp_path}", torch.device("cpu"), new._origin.settings())
    black = np.zeros((1, 1, 1, 3), np.uint8)
    assert [each.inputs(black)[0, 0].item() for each in (new, old)] == pytest.approx([-2, -0.485 / 0.229])


def test_a_model_that_masks_at_random_is_refused(tmp_path):
    transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY, intermediate_size=8)).save_pretrained(tmp_path)
    with pytest.raises(OodflowError, match="other features each time"):
        Detector.fit(scenes(12), spaces=[f"hf:{tmp_path}"])


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-6), ("bfloat16", 0.005), ("int8", 0.015)])
def test_a_product_is_as_near_as_its_precision_allows_for_large_and_small_tokens(precision, error):
    torch.manual_seed(0)
    inputs, weight = (torch.randn(2, 9, 64) + 1) * torch.logspace(-3, 3, 9)[:, None], torch.randn(40, 64)
    exact = inputs.double() @ weight.double().T
    found = reduced.product(weight, None, precision)(inputs)
    assert error / 100 < ((found - exact).norm(dim=2) / exact.norm(dim=2)).max() < error
    bias = torch.arange(40.0)
    torch.testing.assert_close(reduced.product(weight, bias, precision)(torch.zeros(1, 64))[0], bias)


@pytest.mark.parametrize("width", [64, 65])
def test_int8_products_do_not_overflow_where_large_weights_meet_large_inputs(width):
    torch.manual_seed(0)
    weight = (1 + torch.rand(40, width)) * torch.tensor([1, -1]).repeat(20)[:, None]
    inputs = torch.ones(9, width).fill_diagonal_(0)
    torch.testing.assert_close(reduced.product(weight, None, "int8")(inputs), inputs @ weight.T, rtol=0.005, atol=0)
    levels, _ = reduced._weight_levels(weight)
    assert (levels[:, :-1:2] + levels[:, 1::2]).abs().max() * 255 < 2**15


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
    with pytest.raises(OodflowError, match="int8 is for the dinov2 and hf: spaces"):
        Detector.fit(scenes(50), spaces=["pixel-ae"], precision="int8")


def test_a_backbone_that_cannot_be_had_names_the_ways_round(tmp_path):
    with pytest.raises(OodflowError, match=r"--space pixel-ae.*hf:FOLDER"):
        Detector.fit(scenes(50), spaces=[f"hf:{tmp_path}"])
