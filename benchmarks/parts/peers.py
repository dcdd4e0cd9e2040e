"""Other detectors, with their default settings, given the same training images."""

import numpy as np


def on_features(training: np.ndarray) -> dict:
    """Each peer as a function from L2-normalised DINOv2 features to scores."""
    from pyod.models.knn import KNN
    from pyod.models.lof import LOF
    from sklearn.covariance import LedoitWolf

    return {
        "pyod_knn": KNN().fit(training).decision_function,
        "pyod_lof": LOF(n_neighbors=min(20, len(training) - 1)).fit(training).decision_function,
        "mahalanobis": LedoitWolf().fit(training).mahalanobis,
    }
