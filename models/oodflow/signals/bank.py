"""Patches of normal images, and how far a new patch lies from what they can make."""

import math

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from oodflow.config import BankSize, Precision
from oodflow.encoders.pretrained import unit
from oodflow.runtimes import reduced
from oodflow.runtimes.linear import BLOCK, largest
from oodflow.signals.coreset import k_centres
from oodflow.signals.suspects import doubtful

FOLDS = 5
NO_FOLD = -1
_TAUGHT = FOLDS
_RIDGE = 0.05
_CANDIDATES = 64_000
"""The most patches that a fit holds for each encoder, whatever the number and size of its images."""
_AXIS_SAMPLE = 10_000
_PATCHES_A_SEARCH = 144
_WORTH_TEACHING = 0.5
_MOST_TAUGHT_AN_IMAGE = 400
_FORGIVEN = (0.25, 0.55)
"""Shares of a distance that taught patches leave: up to the first all is forgiven, and from the second nothing."""
_OWN_LEVEL = 0.5


class Layout(BaseModel):
    size: int
    width: int
    components: int | None
    """The nearest patches are looked for along this many principal axes, or in full."""
    nearest: int
    half: bool
    """Whether patches are stored in half precision."""
    precision: Precision = "float32"
    relative: bool = True
    """Whether a patch is judged partly against the rest of its image."""


def candidates(patches: Tensor, images: int) -> Tensor:
    """What one of so many images offers to a bank: its share of the candidates, spread over all that it shows."""
    return patches[k_centres(patches, math.ceil(_CANDIDATES / images))].half()


class Bank(nn.Module):
    """The union of one coreset for each fold of the images.

    No fold has a say in another's patches. So with its own fold hidden, an image that taught the bank is as new to it
    as any other, and can serve for calibration.
    """

    patches: Tensor
    folds: Tensor
    axes: Tensor
    usual: Tensor
    """The median distance of normal patches, and how far above it their 99th percentile lies."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        kind = torch.float16 if layout.half else torch.float32
        self.register_buffer("patches", torch.zeros(layout.size, layout.width, dtype=kind))
        self.register_buffer("folds", torch.zeros(layout.size, dtype=torch.int8))
        self.register_buffer("axes", torch.zeros(layout.width, layout.components or 0))
        self.register_buffer("usual", torch.tensor([0.0, 1.0]))
        self.register_load_state_dict_post_hook(lambda bank, _: bank._index())

    @classmethod
    def of(cls, offered: list[Tensor], folds: list[int], size: BankSize) -> tuple["Bank", list[int]]:
        """From each image's candidates, and its fold. Also gives the images whose strangest patches it left out."""
        step = math.ceil(sum(map(len, offered)) / _AXIS_SAMPLE)
        sample = torch.cat([each[index % step :: step] for index, each in enumerate(offered)])
        axes = _principal_axes(sample.float(), size.components)
        chosen = []
        for fold in sorted(set(folds)):
            rows = [row for row, own in enumerate(folds) if own == fold]
            pool = torch.cat([offered[row] for row in rows])
            owners = torch.cat([torch.full((len(offered[row]),), row, device=axes.device) for row in rows])
            kept = k_centres(pool.float() @ axes, size.patches // FOLDS)
            chosen.append((pool[kept], owners[kept]))
        patches, owners = (torch.cat(each) for each in zip(*chosen, strict=True))
        layout = Layout(size=0, width=len(axes), components=axes.shape[1], nearest=size.nearest, half=True)
        bank = cls._holding(layout, patches, owners.new_tensor(folds)[owners], axes)
        distances = torch.cat([bank.distances(patches[span].float(), fold) for fold, span in bank._spans.items()])
        dropped, suspects = doubtful(distances, owners)
        return cls._holding(layout, patches[~dropped], bank.folds[~dropped], axes), suspects

    @classmethod
    def _holding(cls, layout: Layout, patches: Tensor, folds: Tensor, axes: Tensor) -> "Bank":
        bank = cls(layout.model_copy(update={"size": len(patches)})).to(axes.device)
        bank.load_state_dict({"patches": patches, "folds": folds, "axes": axes, "usual": bank.usual})
        return bank

    @property
    def taught(self) -> bool:
        return _TAUGHT in self._spans

    def unfamiliar(self, patches: Tensor) -> Tensor:
        """Those of one image's patches that are worth teaching."""
        median, reach = self.usual
        strange = patches[self._strangeness(self.distances(patches)) > median + _WORTH_TEACHING * reach]
        return strange[k_centres(strange, _MOST_TAUGHT_AN_IMAGE)]

    def extended(self, taught: Tensor) -> "Bank":
        folds = torch.cat([self.folds, self.folds.new_full((len(taught),), _TAUGHT)])
        bank = self._holding(self.layout, torch.cat([self.patches, taught.to(self.patches)]), folds, self.axes)
        bank.usual.copy_(self.usual)
        return bank

    def standardise(self, normal_distances: Tensor) -> None:
        ordered = normal_distances.sort().values
        median, high = (ordered[int(share * len(ordered))] for share in (0.5, 0.99))
        self.usual.copy_(torch.stack([median, (high - median).clamp(min=1e-7)]))

    def distances(self, patches: Tensor, hidden_fold: int = NO_FOLD) -> Tensor:
        """N x width unit vectors to their cosine distances from the best blend of their nearest stored patches."""
        return self._search_all(patches, hidden_fold)[0]

    def search(self, grid: Tensor, seen: Tensor, hidden_fold: int = NO_FOLD) -> tuple[Tensor, Tensor]:
        """How strange each cell of one image is, or not a number where it is not `seen`.

        Also gives the spot: how the strangest differ from their blends, as one vector. Nothing taught changes that.
        """
        distances, untaught, spot = self._search_all(grid[seen], hidden_fold)
        heat = torch.full(seen.shape, torch.nan, device=grid.device)
        if self.taught:
            left = torch.ones_like(heat)
            left[seen] = distances / untaught.clamp(min=1e-12)
            distances = distances * _unforgiven(left)[seen]
        heat[seen] = self._strangeness(distances)
        return heat, spot

    def _strangeness(self, distances: Tensor) -> Tensor:
        """Other light or a rougher surface raises all of an image's distances a little."""
        return distances.sqrt() - _OWN_LEVEL * distances.median().sqrt() if self.layout.relative else distances

    def _search_all(self, patches: Tensor, hidden_fold: int) -> tuple[Tensor, Tensor, Tensor]:
        hidden = self._spans.get(hidden_fold, slice(0))
        distances, untaught, sums = [], [], []
        for part in patches.split(_PATCHES_A_SEARCH):
            own, without_taught, residuals = self._search(part, hidden)
            distances.append(own)
            untaught.append(without_taught)
            sums.append(_spot_weights(without_taught) @ residuals.double())
        spot = torch.stack(sums).sum(0) / _spot_weights(torch.cat(untaught)).sum()
        return torch.cat(distances), torch.cat(untaught), spot.float()

    def _index(self) -> None:
        # Centred, since a fixed camera's patches differ by less than rounding would tell.
        self._mean = self.patches.float().mean(0)
        places = self._place(self.patches.float())
        padding = -len(places) % BLOCK
        nowhere = torch.full((padding,), -1e30, device=places.device)
        bias = torch.cat([-places.square().sum(1) / 2, nowhere])
        self._closeness = reduced.product(nn.functional.pad(places, (0, 0, 0, padding)), bias, self.layout.precision)
        folds, counts = self.folds.unique_consecutive(return_counts=True)
        ends = zip(folds.tolist(), counts.tolist(), counts.cumsum(0).tolist(), strict=True)
        self._spans = {fold: slice(end - count, end) for fold, count, end in ends}

    def _place(self, patches: Tensor) -> Tensor:
        return (patches - self._mean) @ self.axes if self.layout.components else patches - self._mean

    def _search(self, patches: Tensor, hidden: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The distances; those without the taught patches; and the residuals that those come from."""
        closeness = self._closeness(self._place(patches))
        if hidden.stop:
            closeness[:, hidden] = -1e30
        with_taught = None
        if taught := self._spans.get(_TAUGHT):
            with_taught = self._residuals(patches, closeness).square().sum(-1) / 2
            closeness[:, taught] = -1e30
        untaught = (residuals := self._residuals(patches, closeness)).square().sum(-1) / 2
        distances = untaught if with_taught is None else with_taught.minimum(untaught)
        return distances, untaught, residuals

    def _residuals(self, patches: Tensor, closeness: Tensor) -> Tensor:
        closest, indices = largest(closeness, min(self.layout.nearest + 1, self.layout.size))
        # A neighbour fades out as it nears the first one left out, so that rounding cannot make the score jump.
        margins = closest[:, :-1] - closest[:, -1:]
        presence = (margins / margins[:, :1].clamp(min=1e-12)).clamp(min=1e-4)
        nearest = self.patches.index_select(0, indices[:, :-1].clamp(max=self.layout.size - 1).flatten())
        offsets = nearest.float().unflatten(0, presence.shape).sub_(patches[:, None])
        return patches - unit(patches + _blend(offsets, presence))


def _unforgiven(left: Tensor) -> Tensor:
    """A few examples of a mark explain the middle of the next, but not its fringe, which has another background."""
    ramp = ((left - _FORGIVEN[0]) / (_FORGIVEN[1] - _FORGIVEN[0])).clamp(0, 1)
    return -nn.functional.max_pool2d(-ramp[None], 3, 1, 1)[0]


def _spot_weights(distances: Tensor) -> Tensor:
    """They fall off steeply, but have no cut, so that a near tie cannot make the spot jump."""
    return distances.double() ** 6 + 1e-200


def _blend(offsets: Tensor, presence: Tensor) -> Tensor:
    """The shortest affine combination of the N x k x D offsets to each patch's neighbours, by ridge regression."""
    gram = offsets @ offsets.mT
    ridge = (_RIDGE * (gram.diagonal(dim1=1, dim2=2) * presence).sum(1) / presence.sum(1) + 1e-12)[:, None] / presence
    weights = torch.linalg.solve(gram + ridge.diag_embed(), torch.ones_like(presence))
    return ((weights / weights.sum(1, keepdim=True)).contiguous()[:, None] @ offsets)[:, 0]


def _principal_axes(patches: Tensor, count: int) -> Tensor:
    centred = patches - patches.mean(0)
    return torch.linalg.eigh((centred.T @ centred).double()).eigenvectors[:, -count:].float().contiguous()
