"""Other detectors, with their default settings, given the same training images."""

import numpy as np
import torch
from sklearn.covariance import LedoitWolf
from torch.nn import functional

from oodflow.images.decode import resize
from oodflow.spaces.base import to_tensor


def on_features(training: np.ndarray) -> dict:
    """Each peer as a function from L2-normalised DINOv2 features to scores."""
    from pyod.models.knn import KNN
    from pyod.models.lof import LOF

    return {
        "pyod_knn": KNN().fit(training).decision_function,
        "pyod_lof": LOF(n_neighbors=min(20, len(training) - 1)).fit(training).decision_function,
        "mahalanobis": LedoitWolf().fit(training).mahalanobis,
    }


class PatchCore:
    """anomalib's, at 256 px with a 1% coreset. `backbone` is a timm name."""

    def __init__(self, backbone: str) -> None:
        from anomalib.models.image.patchcore.torch_model import PatchcoreModel

        self._new = lambda: PatchcoreModel(layers=["layer2", "layer3"], backbone=backbone)

    @torch.no_grad()
    def fit_and_score(self, training: list[np.ndarray], test: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Image scores, and heat maps."""
        model = self._new().train()
        model.feature_extractor.eval()
        for batch in _pixels(training).split(8):
            model(batch)
        model.subsample_embedding(0.01)
        outputs = [model.eval()(batch) for batch in _pixels(test).split(8)]
        scores, maps = torch.cat([each.pred_score for each in outputs]), torch.cat([e.anomaly_map for e in outputs])
        return scores.numpy().ravel(), functional.avg_pool2d(maps, 4)[:, 0].numpy()


def _pixels(frames: list[np.ndarray]) -> torch.Tensor:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (to_tensor(resize(frames, 256, 256), torch.device("cpu")) - mean) / deviation
