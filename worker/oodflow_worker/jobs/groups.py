"""A batch's flagged images, grouped by the likeness of their signatures."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy

from oodflow_worker.jobs.records import Group

_CUTS = np.linspace(0.4, 0.9, 11)
"""Mean likenesses at which the tree may be cut. How alike two kinds of fault look differs much from part to part."""
_LEAST_SILHOUETTE = 0.25
"""A split that does no better than this shows no structure (Kaufman and Rousseeuw, 1990)."""
_MOST_CLUSTERED = 2000
"""The cost is quadratic, so a larger batch is clustered on a sample."""
_MOST_GROUPS = 20
_MOST_NAMED = 200
"""As many as one lesson takes."""


class Member(NamedTuple):
    filename: str
    reason: str
    kind: str | None
    signature: np.ndarray
    position: int
    """Among the batch's results."""


def grouped(flagged: list[Member]) -> list[Group]:
    """By average linkage, the largest group first. An image that is like no other is in none."""
    if len(flagged) < 2:
        return []
    signatures = np.stack([member.signature for member in flagged])
    sample = signatures[np.random.default_rng(0).permutation(len(signatures))[:_MOST_CLUSTERED]]
    clusters, cut = _clustered(sample)
    largest = [label for label, count in Counter(clusters.tolist()).most_common(_MOST_GROUPS) if count > 1]
    if not largest:
        return []
    likeness = signatures @ np.stack([sample[clusters == label].mean(0) for label in largest], 1)
    labels = np.where(likeness.max(1) >= cut, likeness.argmax(1), -1)
    groups = []
    for label, column in enumerate(likeness.T):
        rows = np.flatnonzero(labels == label)
        if len(rows) > 1:
            groups.append(_group([flagged[row] for row in rows[np.argsort(-column[rows], kind="stable")]]))
    return sorted(groups, key=lambda group: -group.count)


def _clustered(signatures: np.ndarray) -> tuple[np.ndarray, float]:
    """Each one's cluster, counted from 0, at the cut that separates them best; and that cut."""
    distances = (1 - signatures @ signatures.T).clip(min=0)
    np.fill_diagonal(distances, 0)
    tree = hierarchy.linkage(distances[np.triu_indices(len(signatures), 1)], "average")
    choices = [(hierarchy.fcluster(tree, 1 - cut, "distance") - 1, cut) for cut in _CUTS]
    return max(choices, key=lambda choice: _silhouette(distances, choice[0]))


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """The mean silhouette (Rousseeuw, 1987): how much nearer each point is to its own cluster than to the next."""
    sizes = np.bincount(labels)
    if len(sizes) == 1:
        return _LEAST_SILHOUETTE
    sums = np.add.reduceat(distances[:, np.argsort(labels)], sizes.cumsum() - sizes, axis=1)
    is_own = labels[:, None] == np.arange(len(sizes))
    within = sums[is_own] / (sizes[labels] - 1).clip(min=1)
    between = np.where(is_own, np.inf, sums / sizes).min(1)
    return float(np.mean((sizes[labels] > 1) * (between - within) / np.maximum(between, within)))


def _group(members: list[Member]) -> Group:
    return Group(
        count=len(members),
        filenames=[member.filename for member in members[:_MOST_NAMED]],
        positions=[member.position for member in members[:_MOST_NAMED]],
        reason=members[0].reason,
        kinds=dict(Counter(member.kind for member in members if member.kind).most_common()),
    )
