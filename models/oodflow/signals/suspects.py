"""The few images in a "normal" folder that show something that no other does."""

import torch
from torch import Tensor

_WORST_PATCHES = 3
_DEVIATIONS = 3.0
_MOST_SHARE = 0.1
_KEPT_SHARE = 0.75


def doubtful(distances: Tensor, owners: Tensor) -> tuple[Tensor, list[int]]:
    """Which stored patches to drop, and the images that gave them, the strangest first.

    `distances` are from the other folds. A suspect keeps only its ordinary patches, since a defect has a fringe.
    """
    givers = owners.unique()
    own = (distances[owners == image] for image in givers)
    worst = torch.stack([each.topk(min(_WORST_PATCHES, len(each))).values.mean() for each in own]).sqrt()
    low, usual, high = worst.quantile(worst.new_tensor([0.25, 0.5, 0.75]))
    strangest = worst.topk(int(_MOST_SHARE * len(worst)))
    suspects = givers[strangest.indices[strangest.values > usual + _DEVIATIONS * (high - low) / 1.35]]
    return torch.isin(owners, suspects) & (distances > distances.quantile(_KEPT_SHARE)), suspects.tolist()
