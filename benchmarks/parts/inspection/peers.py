"""anomalib's PatchCore, AnomalyDINO and PaDiM, each with its own default settings and preprocessing."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2.functional import to_dtype, to_image

from oodflow.signals.coreset import k_centres

PEERS = {"patchcore": "Patchcore", "anomaly_dino": "AnomalyDINO", "padim": "Padim"}


@torch.no_grad()
def scores(peer: str, splits: list[tuple[list[Path], list[Path]]]) -> Iterator[np.ndarray]:
    """For each pair of images to fit on and images to test, the test images' scores."""
    import anomalib.models
    from anomalib.models.components import KCenterGreedy

    kind = getattr(anomalib.models, PEERS[peer])
    backbone = getattr(first := kind().model, "feature_extractor", None) or first.feature_encoder
    prepare, extract = kind.configure_pre_processor().transform, backbone.eval().forward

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
        module = kind()
        for path in fitted:
            run(module.model.train(), path)
        with patch.object(KCenterGreedy, "select_coreset_idxs", _same_coreset_sooner):
            module.fit()
        yield np.array([float(run(module.model.eval(), path).pred_score) for path in tested])


def _same_coreset_sooner(sampler) -> list[int]:
    """anomalib's projection and greedy rule. Its own loop, one centre at a time, is made for a GPU."""
    sampler.model.fit(sampler.embedding)
    return k_centres(sampler.model.transform(sampler.embedding), sampler.coreset_size).tolist()
