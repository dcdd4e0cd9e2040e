"""A memory bank of normal patches (Roth et al., 2022), and how far a new patch lies from what they can make."""

import math
from typing import NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from oodflow.encoders.base import unit
from oodflow.runtimes.linear import BLOCK, frozen, largest
from oodflow.signals.base import Observations
from oodflow.signals.coreset import k_centres
from oodflow.signals.inverted_index import IndexConfig, InvertedIndex
from oodflow.signals.suspects import doubtful

_RIDGE = 0.05
_AXIS_SAMPLE = 10_000
_FIT_SEARCH_ROWS = 2048
_NOWHERE = -6e4
"""The closeness of a hidden patch. Half precision can hold it."""


class BankConfig(BaseModel):
    size: int
    components: int | None
    """The nearest patches are looked for along this many principal axes, or in full."""
    nearest: int
    half_precision: bool = False
    """Whether a GPU looks for the nearest patches in float16. Their distances are always taken in float32."""
    index: IndexConfig | None = None
    """With one, a patch is compared with only the normal patches around it. All taught ones are still tried."""


class Matches(NamedTuple):
    """For M patches, the cosine distance from the best blend of their nearest stored ones."""

    distances: Tensor
    residuals: Tensor
    """M x depth: each patch less its blend."""
    taught_distances: Tensor
    """The same distances once the patches of fine images count too. They are never larger."""


class _Queries(NamedTuple):
    patches: Tensor
    places: Tensor
    """Along the bank's principal axes."""
    clusters: Tensor | None
    hidden_groups: Tensor | None

    def rows(self, chosen: slice | Tensor) -> "_Queries":
        clusters = None if self.clusters is None else self.clusters[chosen]
        hidden_groups = None if self.hidden_groups is None else self.hidden_groups[chosen]
        return _Queries(self.patches[chosen], self.places[chosen], clusters, hidden_groups)


class MemoryBank(nn.Module):
    """The union of one coreset for each fold of the images.

    No fold has a part in choosing another's patches. So hiding an image's own patches leaves hardly a hole, and the
    image is then as new to the bank as any other, and can serve for calibration.
    """

    patches: Tensor
    groups: Tensor
    """Of the image that each patch came from."""
    taught: Tensor
    taught_owners: Tensor
    """The patches of images that were taught as fine, and the hash of the image that each came from."""
    axes: Tensor

    def __init__(self, config: BankConfig) -> None:
        super().__init__()
        self.config = config
        for name in ("patches", "taught", "axes"):
            self.register_buffer(name, torch.zeros(0, 0))
        for name in ("groups", "taught_owners"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64))
        self.index = InvertedIndex(config.index) if config.index else None
        self.register_load_state_dict_post_hook(lambda bank, _: bank._lay_out())

    def fit(self, candidates: Tensor, images: Observations) -> list[int]:
        """From N x K x depth candidates, padded with zeros. Gives the images whose strangest patches it left out."""
        folds = images.folds
        owners, places = candidates.any(2).nonzero(as_tuple=True)
        step = math.ceil(len(owners) / _AXIS_SAMPLE)
        self.axes = _principal_axes(candidates[owners[::step], places[::step]].float(), self.config.components)
        kept = []
        for fold in folds.unique():
            pool = (folds[owners] == fold).nonzero()[:, 0]
            projected = candidates[owners[pool], places[pool]].float() @ self.axes
            kept.append(pool[k_centres(projected, self.config.size // len(folds.unique()))])
        chosen = torch.cat(kept)
        owners = owners[chosen]
        self._hold(candidates[owners, places[chosen]], images.groups[owners])
        distances = self(self.patches.float(), self.groups, _FIT_SEARCH_ROWS).distances
        dropped, suspects = doubtful(distances, owners, images.products, images.originals)
        self._hold(self.patches[~dropped], self.groups[~dropped])
        return suspects

    def forget(self, images: list[int]) -> None:
        """Drop the taught patches of the images with these hashes."""
        kept = ~torch.isin(self.taught_owners, self.taught_owners.new_tensor(images))
        self.taught = self.taught[kept]
        self.taught_owners = self.taught_owners[kept]
        self._lay_out()

    def learn(self, fine: list[tuple[int, Tensor]]) -> None:
        """Add each fine image's patches, under its hash."""
        owners = [self.taught_owners.new_full((len(patches),), image) for image, patches in fine]
        self.taught = torch.cat([self.taught, *(patches.to(self.taught) for _, patches in fine)])
        self.taught_owners = torch.cat([self.taught_owners, *owners])
        self._lay_out()

    def forward(self, patches: Tensor, hidden_groups: Tensor | None = None, rows: int | None = None) -> Matches:
        """M x depth unit vectors, at most `rows` at a time. Each is searched without the patches of its own group."""
        places = self._project(patches)
        clusters = self.index.clusters_of(places) if self.index else None
        queries = _Queries(patches, places, clusters, hidden_groups)
        if rows is None:
            return self._search(queries)
        if clusters is None:
            parts = [self._search(queries.rows(slice(start, start + rows))) for start in range(0, len(patches), rows)]
            return Matches(*map(torch.cat, zip(*parts, strict=True)))
        matches = Matches(torch.empty_like(places[:, 0]), torch.empty_like(patches), torch.empty_like(places[:, 0]))
        for own in clusters.argsort().split(rows):
            for whole, part in zip(matches, self._search(queries.rows(own)), strict=True):
                whole.index_copy_(0, own, part)
        return matches

    def _hold(self, patches: Tensor, groups: Tensor) -> None:
        self.patches = patches
        self.groups = groups
        self.taught = patches[:0].clone()
        self.taught_owners = groups[:0].clone()
        if self.index:
            self.index.fit(patches.float() @ self.axes)
        self._lay_out()

    def _lay_out(self) -> None:
        self._stored = torch.cat([self.patches, self.taught]) if len(self.taught) else self.patches
        # Centred and scaled, since a fixed camera's patches differ by less than rounding would tell.
        self.centre = self._stored.float().mean(0)
        self._scale = 1.0
        self._scale = 1 / max(float(self._project(self._stored.float()).square().sum(1).mean().sqrt()), 1e-2)
        self._places = self._project(self._stored.float())
        padding = -len(self._places) % BLOCK
        weight = functional.pad(self._places, (0, 0, 0, padding))
        self._bias = functional.pad(-self._places.square().sum(1) / 2, (0, padding), value=_NOWHERE)
        self._dtype = torch.float16 if self.config.half_precision and weight.is_cuda else torch.float32
        normal_count = len(self.patches)
        unlisted = slice(normal_count if self.index else 0, None)
        self._closeness = frozen(weight[unlisted].to(self._dtype), self._bias[unlisted].to(self._dtype))
        if self.index:
            self.index.lay_out(self._places[:normal_count])
            others = torch.arange(normal_count, len(weight), device=weight.device)
            self._lists = torch.cat([self.index.lists, others.expand(len(self.index.lists), -1)], 1)

    def _project(self, patches: Tensor) -> Tensor:
        centred = patches - self.centre
        return self._scale * (centred @ self.axes if self.config.components else centred)

    def _search(self, queries: _Queries) -> Matches:
        closeness = self._closeness_of(queries)
        normal_count = self.index.lists.shape[1] if self.index else len(self.patches)
        if queries.hidden_groups is not None:
            groups = self.groups[self.index.lists][queries.clusters] if self.index else self.groups
            closeness[:, :normal_count].masked_fill_(queries.hidden_groups[:, None] == groups, _NOWHERE)
        with_taught = None
        if len(self.taught):
            with_taught = self._residuals(queries, closeness).square().sum(1) / 2
            closeness[:, normal_count:] = _NOWHERE
        residuals = self._residuals(queries, closeness)
        distances = residuals.square().sum(1) / 2
        return Matches(distances, residuals, distances if with_taught is None else with_taught.minimum(distances))

    def _closeness_of(self, queries: _Queries) -> Tensor:
        """M x candidates, with the normal patches before the taught ones."""
        if self.index is None or queries.clusters is None:
            return self._closeness(queries.places.to(self._dtype))
        listed = self.index.closeness(queries.places, queries.clusters)
        return torch.cat([listed, self._closeness(queries.places)], 1) if len(self.taught) else listed

    def _residuals(self, queries: _Queries, closeness: Tensor) -> Tensor:
        closest, indices = largest(closeness, min(self.config.nearest + 1, len(self._stored)))
        if queries.clusters is not None:
            indices = self._lists[queries.clusters[:, None], indices]
        indices = indices.clamp(max=len(self._stored) - 1)
        if self._dtype == torch.float16:
            exact = (self._places[indices] * queries.places[:, None]).sum(2) + self._bias[indices]
            closest, order = exact.masked_fill(closest <= _NOWHERE, _NOWHERE).sort(descending=True)
            indices = indices.gather(1, order)
        # A neighbour fades out as it nears the first one left out, so that rounding cannot make the score jump.
        margins = closest[:, :-1] - closest[:, -1:]
        presence = (margins / margins[:, :1].clamp(min=1e-12)).clamp(min=1e-4)
        nearest = self._stored.index_select(0, indices[:, :-1].flatten())
        offsets = nearest.unflatten(0, (-1, presence.shape[1])).float().sub_(queries.patches[:, None])
        return queries.patches - unit(queries.patches + _blend(offsets, presence))


def _blend(offsets: Tensor, presence: Tensor) -> Tensor:
    """The shortest affine combination of the M x k x depth offsets to each patch's neighbours, by ridge regression."""
    gram = offsets @ offsets.mT
    usual_length = (gram.diagonal(dim1=1, dim2=2) * presence).sum(1) / presence.sum(1)
    ridge = (_RIDGE * usual_length + 1e-12)[:, None] / presence
    weights, _ = torch.linalg.solve_ex(gram + ridge.diag_embed(), torch.ones_like(presence)[..., None])
    return ((weights / weights.sum(1, keepdim=True)).mT.contiguous() @ offsets)[:, 0]


def _principal_axes(patches: Tensor, count: int | None) -> Tensor:
    centred = patches - patches.mean(0)
    return torch.linalg.eigh((centred.T @ centred).double()).eigenvectors[:, -(count or 0) :].float().contiguous()
