"""An inverted index (Sivic and Zisserman, 2003), so that a patch is compared with only a part of a memory bank."""

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

_LLOYD_STEPS = 10


class IndexConfig(BaseModel):
    clusters: int
    list_length: int


class InvertedIndex(nn.Module):
    """Each k-means cluster lists its own points, and then those of other clusters that lie nearest to its border.

    The lists overlap, so a query needs only that of its own cluster. They have one length, so an export can hold them.
    A query's nearest points can change where it crosses a border, so a score may jump a little there.
    """

    assignments: Tensor
    """The cluster of each point."""
    lists: Tensor
    """Clusters x length: the numbers of points."""

    def __init__(self, config: IndexConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("assignments", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("lists", torch.zeros(0, 0, dtype=torch.int64))

    def fit(self, points: Tensor) -> None:
        points = points - points.mean(0)
        points = points / points.std().clamp(min=1e-12)
        starts = torch.linspace(0, len(points) - 1, self.config.clusters, device=points.device)
        centroids = points[starts.long()]
        for _ in range(_LLOYD_STEPS):
            _, self.assignments = torch.cdist(points, centroids).argmin(1).unique(return_inverse=True)
            centroids = _means(points, self.assignments)
        squares = torch.cdist(centroids, points).square()
        own_squares = squares.gather(0, self.assignments[None])
        apart = torch.cdist(centroids, centroids)[:, self.assignments]
        # A point far from its own centroid has its neighbours far off too, so it reaches further across a border.
        to_border = (squares - own_squares) / (apart * own_squares.sqrt()).clamp(min=1e-6)
        self.lists = to_border.topk(min(self.config.list_length, len(points)), largest=False).indices.sort().values

    def lay_out(self, points: Tensor) -> None:
        """Get ready to search these points. Since the fit they may all have been moved or scaled alike."""
        self._points = points
        self._bias = -points.square().sum(1) / 2
        self._centroids = _means(points, self.assignments)
        self._centroid_bias = -self._centroids.square().sum(1) / 2
        self._listed_points = points[self.lists].mT.contiguous() if points.is_cpu else None
        self._listed_bias = self._bias[self.lists]

    def clusters_of(self, queries: Tensor) -> Tensor:
        return functional.linear(queries, self._centroids, self._centroid_bias).argmax(1)

    def closeness(self, queries: Tensor, clusters: Tensor) -> Tensor:
        """M x length: q.p - p.p / 2 for each point p in a query's list. It is quickest if `clusters` is sorted."""
        if self._listed_points is None or torch.compiler.is_exporting():
            return functional.linear(queries, self._points, self._bias).gather(1, self.lists[clusters])
        closeness = self._listed_bias.index_select(0, clusters)
        runs, lengths = (each.tolist() for each in clusters.unique_consecutive(return_counts=True))
        for cluster, own, found in zip(runs, queries.split(lengths), closeness.split(lengths), strict=True):
            found.addmm_(own, self._listed_points[cluster])
        return closeness


def _means(points: Tensor, assignments: Tensor) -> Tensor:
    members = functional.one_hot(assignments).T.to(points)
    return members @ points / members.sum(1, keepdim=True)
