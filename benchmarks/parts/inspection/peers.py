"""anomalib's detectors, each with its own preprocessing and, but for SuperADD, its default settings."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2.functional import to_dtype, to_image

from oodflow.signals.coreset import k_centres

PEERS = ("patchcore", "anomaly_dino", "padim", "superadd")
_CLASSES = {"patchcore": "Patchcore", "anomaly_dino": "AnomalyDINO", "padim": "Padim"}
_BACKBONES = {"anomaly_dino": "feature_encoder", "superadd": "backbone"}
_SUPERADD_BANK = 25_000


def new_module(peer: str) -> torch.nn.Module:
    """SuperADD's own backbone and bank need a GPU, so it gets DINOv2-small and a quarter of the bank."""
    import anomalib.models

    if peer != "superadd":
        return getattr(anomalib.models, _CLASSES[peer])()
    module = anomalib.models.SuperADD("vit_small_patch14_dinov2.lvd142m", patch_size=448, patch_overlap=14)
    module.model.backbone.dino.set_input_size((448, 448))
    module.model.max_database_size = _SUPERADD_BANK
    return module


@torch.no_grad()
def scores(peer: str, splits: list[tuple[list[Path], list[Path]]]) -> Iterator[np.ndarray]:
    """For each pair of images to fit on and images to test, the test images' scores."""
    from anomalib.models.components import KCenterGreedy

    first = new_module(peer)
    backbone = getattr(first.model, _BACKBONES.get(peer, "feature_extractor"))
    prepare = first.configure_pre_processor().transform
    extract = backbone.eval().forward

    @cache
    def read(path: Path) -> tuple[torch.Tensor, dict]:
        """An image's features are the same in every split."""
        pixels = prepare(to_dtype(to_image(Image.open(path).convert("RGB")), scale=True))[None]
        return pixels, extract(pixels)

    def run(model: torch.nn.Module, path: Path):
        pixels, features = read(path)
        with patch.object(type(backbone), "forward", lambda *_: features):
            return model(pixels)

    for seed, (fitted, tested) in enumerate(splits):
        torch.manual_seed(seed)
        module = new_module(peer)
        for path in fitted:
            run(module.model.train(), path)
        with patch.object(KCenterGreedy, "select_coreset_idxs", _same_coreset_sooner):
            module.fit()
        yield np.array([float(run(module.model.eval(), path).pred_score) for path in tested])


def _same_coreset_sooner(sampler) -> list[int]:
    """anomalib's projection and greedy rule. Its own loop, one centre at a time, is made for a GPU."""
    sampler.model.fit(sampler.embedding)
    return k_centres(sampler.model.transform(sampler.embedding), sampler.coreset_size).tolist()
