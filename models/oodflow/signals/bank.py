"""Patches of normal images, and how far a new patch lies from what they can make."""

import math

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from oodflow.encoders.pretrained import unit
from oodflow.plan import Precision
from oodflow.runtimes import reduced
from oodflow.signals.coreset import k_centres

FOLDS = 5
NO_FOLD = -1
_COMPONENTS = 96
_NEAREST = 8
_RIDGE = 0.05
_CANDIDATES = 64_000
"""The most patches that a fit holds for each encoder, whatever the number and size of its images."""
_AXIS_SAMPLE = 10_000
_PATCHES_A_SEARCH = 256
_BLOCK = 40


class Layout(BaseModel):
    size: int
    width: int
    components: int | None
    """The nearest patches are looked for along this many principal axes, or in full."""
    nearest: int
    half: bool
    """Whether patches are stored in half precision."""
    precision: Precision = "float32"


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
    def of(cls, offered: list[Tensor], folds: list[int], size: int) -> "Bank":
        """From each image's candidates, and its fold."""
        step = math.ceil(sum(map(len, offered)) / _AXIS_SAMPLE)
        axes = _principal_axes(torch.cat([each[index % step :: step] for index, each in enumerate(offered)]).float())
        chosen = {}
        for fold in sorted(set(folds)):
            pool = torch.cat([each for each, own in zip(offered, folds, strict=True) if own == fold])
            chosen[fold] = pool[k_centres(pool.float() @ axes, size // FOLDS)]
        count, (width, components) = sum(map(len, chosen.values())), axes.shape
        bank = cls(Layout(size=count, width=width, components=components, nearest=_NEAREST, half=True)).to(axes.device)
        bank.patches.copy_(torch.cat(list(chosen.values())))
        bank.folds.copy_(torch.cat([torch.full((len(each),), fold) for fold, each in chosen.items()]))
        bank.axes.copy_(axes)
        bank._index()
        return bank

    def standardise(self, normal_distances: Tensor) -> None:
        ordered = normal_distances.sort().values
        median, high = (ordered[int(share * len(ordered))] for share in (0.5, 0.99))
        self.usual.copy_(torch.stack([median, (high - median).clamp(min=1e-7)]))

    def distances(self, patches: Tensor, hidden_fold: int = NO_FOLD) -> Tensor:
        """N x width unit vectors to their cosine distances from the best blend of their nearest stored patches."""
        hidden = self._spans.get(hidden_fold, slice(0))
        return torch.cat([self._distances(part, hidden) for part in patches.split(_PATCHES_A_SEARCH)])

    def _index(self) -> None:
        # Centred, since a fixed camera's patches differ by less than rounding would tell.
        self._mean = self.patches.float().mean(0)
        places = self._place(self.patches.float())
        padding = -len(places) % _BLOCK
        nowhere = torch.full((padding,), -1e30, device=places.device)
        bias = torch.cat([-places.square().sum(1) / 2, nowhere])
        self._closeness = reduced.product(nn.functional.pad(places, (0, 0, 0, padding)), bias, self.layout.precision)
        folds, counts = self.folds.unique_consecutive(return_counts=True)
        ends = zip(folds.tolist(), counts.tolist(), counts.cumsum(0).tolist(), strict=True)
        self._spans = {fold: slice(end - count, end) for fold, count, end in ends}

    def _place(self, patches: Tensor) -> Tensor:
        return (patches - self._mean) @ self.axes if self.layout.components else patches - self._mean

    def _distances(self, patches: Tensor, hidden: slice) -> Tensor:
        closeness = self._closeness(self._place(patches))
        closeness[:, hidden] = -1e30
        closest, indices = _largest(closeness, min(self.layout.nearest + 1, self.layout.size))
        # A neighbour fades out as it nears the first one left out, so that rounding cannot make the score jump.
        margins = closest[:, :-1] - closest[:, -1:]
        presence = (margins / margins[:, :1].clamp(min=1e-12)).clamp(min=1e-4)
        nearest = self.patches[indices[:, :-1].clamp(max=self.layout.size - 1)].float()
        return (unit(_blend(nearest, patches, presence)) - patches).square().sum(-1) / 2


def _blend(nearest: Tensor, patches: Tensor, presence: Tensor) -> Tensor:
    """The affine combination of N x k x D neighbours that comes closest to each patch, by ridge regression."""
    offsets = nearest - patches[:, None]
    gram = offsets @ offsets.mT
    ridge = (_RIDGE * (gram.diagonal(dim1=1, dim2=2) * presence).sum(1) / presence.sum(1) + 1e-12)[:, None] / presence
    weights = torch.linalg.solve(gram + ridge.diag_embed(), torch.ones_like(presence))
    return ((weights / weights.sum(1, keepdim=True))[:, None] @ nearest)[:, 0]


def _largest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row, several times sooner: the largest values lie in the blocks with the largest maxima."""
    blocks = values.unflatten(1, (_BLOCK, -1))
    best = blocks.amax(1).topk(min(count, blocks.shape[2])).indices
    places = (best[:, None] + blocks.shape[2] * torch.arange(_BLOCK, device=values.device)[:, None]).flatten(1)
    largest, among = values.gather(1, places).topk(count)
    return largest, places.gather(1, among)


def _principal_axes(patches: Tensor) -> Tensor:
    centred = patches - patches.mean(0)
    return torch.linalg.eigh((centred.T @ centred).double()).eigenvectors[:, -_COMPONENTS:].float().contiguous()
