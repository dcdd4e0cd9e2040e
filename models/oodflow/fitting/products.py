"""Finding the products or views that one folder mixes, so that each can be judged against its own kind."""

import math
from typing import Any

import numpy as np
import scipy

LEAST_IMAGES = 4
_LEAST_SHARE = 0.02
_MOST_PRODUCTS = 8
_MOST_SURVEYED = 1000
_GAP = 1.25
"""Two products lie this many times further apart, at their nearest, than two images of either one usually do."""
_NEAREST_SHARE = 0.05


def centres(embeddings: np.ndarray) -> np.ndarray:
    """P x D: the mean embedding of each product, the most common first. A folder without clear gaps has one."""
    surveyed = embeddings[:: math.ceil(len(embeddings) / _MOST_SURVEYED)].astype(float)
    condensed = scipy.spatial.distance.pdist(surveyed)
    tree = scipy.cluster.hierarchy.to_tree(scipy.cluster.hierarchy.linkage(condensed, "average"))
    least = max(LEAST_IMAGES, round(_LEAST_SHARE * len(surveyed)))
    found = _divided(tree, scipy.spatial.distance.squareform(condensed), least)
    found.sort(key=len, reverse=True)
    return np.stack([surveyed[rows].mean(0) for rows in found[:_MOST_PRODUCTS]])


def _divided(node: Any, distances: np.ndarray, least: int) -> list[list[int]]:
    """The rows of each product under a node of the dendrogram. A few strays are none, and are passed over."""
    while not node.is_leaf():
        smaller, larger = sorted((node.left, node.right), key=lambda child: child.count)
        if smaller.count >= least or larger.count < 2 * least:
            break
        node = larger
    if node.is_leaf() or min(node.left.count, node.right.count) < least:
        return [node.pre_order()]
    sides = [_divided(child, distances, least) for child in (node.left, node.right)]
    if all(_lie_apart(first, second, distances) for first in sides[0] for second in sides[1]):
        return sides[0] + sides[1]
    return [node.pre_order()]


def _lie_apart(first: list[int], second: list[int], distances: np.ndarray) -> bool:
    within = max(np.median(distances[np.ix_(rows, rows)][np.triu_indices(len(rows), 1)]) for rows in (first, second))
    return bool(np.quantile(distances[np.ix_(first, second)], _NEAREST_SHARE) > _GAP * within)
