"""The few images in a "normal" folder that show something that no other does."""

import torch
from torch import Tensor

_WORST_PATCHES = 3
_DEVIATIONS = 3.0
_MOST_SHARE = 0.1
_KEPT_SHARE = 0.75


def doubtful(distances: Tensor, owners: Tensor, products: Tensor, originals: Tensor) -> tuple[Tensor, list[int]]:
    """Which stored patches to drop, and the images that gave them, the strangest of each product first.

    `distances` are from the patches of other groups. A suspect keeps only its ordinary patches, since a defect has a
    fringe. Each image is compared with those of its own product, or a rare product would be all suspects.
    A variant is strange on purpose, so it shares the verdict of its original.
    """
    device = distances.device
    distances = distances.cpu()
    owners = owners.cpu()
    images = originals.cpu()[owners]
    dropped = torch.zeros(len(owners), dtype=torch.bool)
    suspects = []
    for product in products.unique().tolist():
        own = (products.cpu()[owners] == product) & (images == owners)
        if not own.any():
            continue
        found = _outliers(distances[own], owners[own])
        dropped |= torch.isin(images, found) & (distances > distances[own].quantile(_KEPT_SHARE))
        suspects += found.tolist()
    return dropped.to(device), suspects


def _outliers(distances: Tensor, owners: Tensor) -> Tensor:
    images = owners.unique()
    by_image = (distances[owners == image] for image in images)
    worst = torch.stack([each.topk(min(_WORST_PATCHES, len(each))).values.mean() for each in by_image]).sqrt()
    low, usual, high = worst.quantile(torch.tensor([0.25, 0.5, 0.75]))
    strangest = worst.topk(int(_MOST_SHARE * len(worst)))
    return images[strangest.indices[strangest.values > usual + _DEVIATIONS * (high - low) / 1.35]]
