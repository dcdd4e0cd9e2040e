import numpy as np
import pytest
import torch
import transformers

from oodflow import Detector, OodflowError, Store
from support.pictures import assert_same_results, scenes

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


def test_a_backbone_that_cannot_be_had_names_the_ways_round(tmp_path):
    with pytest.raises(OodflowError, match=r"--space pixel-ae.*hf:FOLDER"):
        Detector.fit(scenes(50), spaces=[f"hf:{tmp_path}"])


def test_the_default_detector_finds_a_small_defect(tmp_path):
    Store(tmp_path).save(Detector.fit(scenes(50, side=128), epochs=2), "default")
    detector, images = Store(tmp_path).load("default"), scenes(4, seed=1, side=128)
    images[0, 24:32, 96:104] = 0
    together = detector.score(images, explain=True)

    assert detector.spaces == ["pixel-ae", "dinov2"]
    assert together[0].ood
    assert together[0].heatmap.signal == "dinov2/patches"
    assert np.array(together[0].heatmap.values)[2:5, 11:14].max() == np.max(together[0].heatmap.values)
    assert_same_results([detector.score(image)[0].to_dict() for image in images], [r.to_dict() for r in together])
