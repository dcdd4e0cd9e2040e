"""The strangest place in an image, by the memory banks of one or more spaces together."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.config import PRESETS
from oodflow.encoders.base import Encoder, Features, FitContext, unit
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.bank import BankConfig, Matches, MemoryBank
from oodflow.signals.base import Encoded, Observations, Signal, SignalConfig, SignalOutput
from oodflow.signals.coreset import k_centres
from oodflow.signals.inverted_index import IndexConfig

HOT_HEAT = "hot/heat"
HOT_CELLS = "hot/cells"
HOT_PATCHES = "hot/patches"
"""Descriptors of an image's K hottest cells: their heat and place in the map, N x K, and what they show, N x K x D."""

_CANDIDATES_A_STORED_PATCH = 4
_SAMPLED_PATCHES = 64
_SEARCH_ROWS = 2048
_CLUSTERS = 64
_LISTED_SHARE = 0.1
_HOT_PATCH_BUDGET = 4000
"""Of all calibration images together."""
_HOT_PATCHES = (8, 32)
_WORTH_TEACHING = 0.5
_MOST_TAUGHT_AN_IMAGE = 400
_COLD = -1e3


class PatchSearchConfig(SignalConfig):
    banks: list[BankConfig]
    weights: list[float]
    """Of each space's map."""
    candidates: int = 0
    """How many patches each training image offers to a bank."""
    own_level: float = 0.5
    """The share of an image's median that is taken off. Other light or a rougher surface raises all its distances."""
    rim: float = 0.85
    """What the outermost cells count for. A network sees padding there, and is less steady."""
    worst_percent: int = 1
    most_cells: int = 6
    """The value is the mean of the worst 1% of cells, but of no more than this, or a large image would drown a flaw."""
    forgiven: tuple[float, float] = (0.25, 0.55)
    """Shares of a distance that taught patches leave: up to the first all is forgiven, and from the second nothing."""
    hot_patches: int = 0


class PatchSearch(Signal):
    kind = kinds.PATCHES
    Config: ClassVar[type[SignalConfig]] = PatchSearchConfig
    config: PatchSearchConfig
    training_limit = 1000
    usual: Tensor
    """For each space: the median strangeness of normal patches, and how far above it their 99th percentile lies."""

    def __init__(self, config: PatchSearchConfig) -> None:
        super().__init__(config)
        self.banks = nn.ModuleList(MemoryBank(bank) for bank in config.banks)
        self.register_buffer("usual", torch.tensor([[0.0, 1.0]] * len(config.banks)))

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        spaces = [space for space, encoder in encoders.items() if encoder.has_patches]
        if not spaces:
            return []
        size = PRESETS[context.config.preset].bank
        precision = context.config.precision
        bank = BankConfig(
            size=size.patches, components=size.components, nearest=size.nearest, half_precision=precision == "float16"
        )
        if precision == "int8":  # the others promise more exactness, or are for a GPU
            bank.index = IndexConfig(clusters=_CLUSTERS, list_length=round(_LISTED_SHARE * size.patches))
        config = PatchSearchConfig(
            spaces=spaces,
            banks=[bank] * len(spaces),
            weights=[1.0] * len(spaces),
            candidates=math.ceil(_CANDIDATES_A_STORED_PATCH * size.patches / context.teachers),
            hot_patches=_hot_patch_count(context.calibration_images),
        )
        return [config]

    @property
    def hides_groups(self) -> bool:
        return True

    def observe(self, encoded: Encoded) -> Tensors:
        """Each image's candidates for a bank, spread over all that it shows, and a plain sample of its patches."""
        observed = {}
        for space in self.config.spaces:
            candidates = []
            samples = []
            for patches in _visible_patches(encoded.features[space]):
                chosen = patches[k_centres(patches, self.config.candidates)]
                candidates.append(functional.pad(chosen, (0, 0, 0, self.config.candidates - len(chosen))))
                steps = torch.arange(_SAMPLED_PATCHES, device=patches.device) * 0.6180339887498949 % 1
                samples.append(patches[(steps * len(patches)).long()])
            observed[f"{space} candidates"] = torch.stack(candidates).half()
            observed[f"{space} sample"] = torch.stack(samples).half()
        return observed

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        self.suspects = []
        for number, (space, bank) in enumerate(self._each_bank()):
            candidates = training.tensors[f"{space} candidates"]
            self.suspects += bank.fit(candidates, training)
            sample = training.tensors[f"{space} sample"].float()
            hidden = training.groups.repeat_interleave(_SAMPLED_PATCHES)
            distances = bank(sample.flatten(0, 1), hidden, _SEARCH_ROWS).distances.view(sample.shape[:2])
            ordered = self._strangeness(distances, distances, None).flatten().sort().values
            median = ordered[len(ordered) // 2]
            self.usual[number, 0] = median
            self.usual[number, 1] = (ordered[int(0.99 * len(ordered))] - median).clamp(min=1e-7)

    def limit_hot_patches(self, calibration_images: int) -> None:
        """A detector stores those of every calibration image, so with more images each gets fewer."""
        count = min(self.config.hot_patches, _hot_patch_count(calibration_images))
        self.config = self.config.model_copy(update={"hot_patches": count})

    def update(self, fine: Iterable[tuple[int, Encoded]], forgotten: list[int]) -> None:
        """Forget the taught patches of some images, and learn the unfamiliar ones of others. Hashes name the images."""
        for _, bank in self._each_bank():
            bank.forget(forgotten)
        learned: list[list[tuple[int, Tensor]]] = [[] for _ in self.banks]
        for image, encoded in fine:
            for number, (space, bank) in enumerate(self._each_bank()):
                patches = torch.cat(list(_visible_patches(encoded.features[space])))
                distances = bank(patches, None, _SEARCH_ROWS).distances[None]
                median, reach = self.usual[number]
                strange = patches[self._strangeness(distances, distances, None)[0] > median + _WORTH_TEACHING * reach]
                learned[number].append((image, strange[k_centres(strange, _MOST_TAUGHT_AN_IMAGE)]))
        for (_, bank), own in zip(self._each_bank(), learned, strict=True):
            bank.learn(own)

    def forward(self, encoded: Encoded) -> SignalOutput:
        options = encoded.options
        maps = []
        matches = []
        descriptors = {}
        for number, (space, bank) in enumerate(self._each_bank()):
            features = encoded.features[space]
            assert features.patches is not None
            cells = features.patches.shape[1] * features.patches.shape[2]
            hidden = None if options.groups is None else options.groups.repeat_interleave(cells)
            matches.append(bank(features.patches.flatten(0, 2), hidden, options.search_rows))
            maps.append(self._map(number, matches[-1], features))
            if options.describe:
                descriptors[kinds.key_of(space, "spot")] = _spot(matches[-1], features)
        heat = self._combined(maps)
        if options.describe and self.config.hot_patches:
            descriptors |= self._hot_patches(heat, encoded, matches)
        return SignalOutput(self._worst(heat), heat, descriptors)

    def level_distances(self, untaught: Tensor, taught: Tensor) -> Tensor:
        """Those that an image's own level is taken from. No lesson may lower it, since that would raise a score."""
        return untaught

    def _each_bank(self) -> Iterator[tuple[str, MemoryBank]]:
        return zip(self.config.spaces, self.banks, strict=True)  # type: ignore[arg-type]

    def _map(self, number: int, matches: Matches, features: Features) -> Tensor:
        """N x rows x columns: 0 for a median normal patch, and 1 at the 99th percentile. A masked cell is 0."""
        assert features.patches is not None
        shape = features.patches.shape[:3]
        untaught = matches.distances.view(shape)
        distances = untaught
        if len(self.banks[number].taught):  # type: ignore[arg-type]
            distances = self._forgiven(matches.taught_distances.view(shape), untaught, features.visible)
        visible = None if features.visible is None else features.visible.flatten(1)
        levels = self.level_distances(untaught, distances).flatten(1)
        strangeness = self._strangeness(distances.flatten(1), levels, visible).view(shape)
        standardised = (strangeness - self.usual[number, 0]) / self.usual[number, 1]
        return standardised if features.visible is None else torch.where(features.visible, standardised, 0)

    def _strangeness(self, distances: Tensor, levels: Tensor, visible: Tensor | None) -> Tensor:
        """N x cells: the root of each distance, less a share of the root of the image's median among `levels`."""
        if visible is None:
            visible = torch.ones_like(levels, dtype=torch.bool)
        descending = torch.where(visible, levels, -1).sort(descending=True).values
        median = descending.gather(1, visible.long().sum(1, keepdim=True) // 2)
        return distances.sqrt() - self.config.own_level * median.sqrt()

    def _forgiven(self, taught: Tensor, untaught: Tensor, visible: Tensor | None) -> Tensor:
        """A few examples of a mark explain the middle of the next, but not its fringe, which has another background."""
        left = taught / untaught.clamp(min=1e-12)
        if visible is not None:
            left = torch.where(visible, left, 1)
        low, high = self.config.forgiven
        unforgiven = ((left - low) / (high - low)).clamp(0, 1)
        return taught * -functional.max_pool2d(-unforgiven[:, None], 3, 1, 1)[:, 0]

    def _combined(self, maps: list[Tensor]) -> Tensor:
        """The weighted mean of the maps, on the finest grid.

        A map with cells more than twice as wide as the finest has less weight, since it cannot see what that one can.
        """
        finest = max(maps, key=lambda each: each.shape[1] * each.shape[2])
        rows, columns = finest.shape[1:]
        finest_cells = torch.ones_like(finest[0]).sum()
        total = torch.zeros_like(finest)
        weights = torch.zeros_like(finest_cells)
        for weight, each in zip(self.config.weights, maps, strict=True):
            share = weight * (2 * (torch.ones_like(each[0]).sum() / finest_cells).sqrt()).clamp(max=1)
            total = total + share * functional.interpolate(each[:, None], (rows, columns), mode="bilinear")[:, 0]
            weights = weights + share
        inner = _inner(rows, finest.device)[:, None] & _inner(columns, finest.device)
        return torch.where(inner, total, self.config.rim * total) / weights

    def _worst(self, heat: Tensor) -> Tensor:
        most = self.config.most_cells
        cells = heat.flatten(1)
        hottest = functional.pad(cells, (0, most), value=_COLD).topk(most).values
        counted = 100 * torch.arange(most, device=heat.device) < self.config.worst_percent * cells.shape[1]
        return (hottest * counted.float()).sum(1) / counted.float().sum()

    def _hot_patches(self, heat: Tensor, encoded: Encoded, matches: list[Matches]) -> Tensors:
        """A hot cell is described by each space's patch there and by its residual, both of unit length.

        Both are taken relative to the image's own mean, so that what differs on another day cancels. The cells of a
        marked defect come first. The others keep their heat but describe nothing, so that no lesson learns from them.
        """
        count = self.config.hot_patches
        rows, columns = heat.shape[1:]
        hottest, cells = functional.pad(heat.flatten(1), (0, count), value=_COLD).topk(count)
        inside = None
        if encoded.options.marked is not None:
            hottest, cells, inside = _marked_first(heat, encoded.options.marked, count)
        cells = torch.where(hottest > _COLD, cells, 0)
        cell_rows = cells // columns
        cell_columns = cells - cell_rows * columns  # an export cannot take a remainder by a free length
        parts = []
        for space, found in zip(self.config.spaces, matches, strict=True):
            patches = encoded.features[space].patches
            assert patches is not None
            own_rows = (2 * cell_rows + 1) * patches.shape[1] // (2 * rows)
            own_columns = (2 * cell_columns + 1) * patches.shape[2] // (2 * columns)
            own = (own_rows * patches.shape[2] + own_columns)[..., None].expand(-1, -1, patches.shape[3])
            for vectors in (patches.flatten(1, 2), found.residuals.view_as(patches).flatten(1, 2)):
                parts.append(unit(vectors.gather(1, own) - vectors.mean(1, keepdim=True)))
        described = torch.cat(parts, 2)
        if inside is not None:
            described = described * inside[..., None]
        return {HOT_HEAT: hottest, HOT_CELLS: cells, HOT_PATCHES: described}


def _hot_patch_count(calibration_images: int) -> int:
    return min(max(_HOT_PATCH_BUDGET // calibration_images, _HOT_PATCHES[0]), _HOT_PATCHES[1])


def _marked_first(heat: Tensor, marked: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each N x count: the heat and place of the hottest cells, those that touch a mark first, and whether they do."""
    touching = functional.adaptive_max_pool2d(marked.float(), list(heat.shape[1:]))
    touching = functional.pad(touching.flatten(1), (0, count))
    padded = functional.pad(heat.flatten(1), (0, count), value=_COLD)
    cells = (padded.double() + touching * (padded.max() - _COLD)).topk(count).indices
    return padded.gather(1, cells), cells, touching.gather(1, cells)


def _visible_patches(features: Features) -> Iterator[Tensor]:
    """For each image, its patches that the mask shows: M x depth."""
    assert features.patches is not None
    for row, patches in enumerate(features.patches):
        yield patches.flatten(0, 1) if features.visible is None else patches[features.visible[row]]


def _spot(matches: Matches, features: Features) -> Tensor:
    """N x depth: how an image's strangest patches differ from their blends. No lesson changes it.

    The weights fall off steeply, but have no cut, so that a near tie cannot make the spot jump.
    """
    assert features.patches is not None
    distances = matches.distances.view(features.patches.shape[:3])
    if features.visible is not None:
        distances = torch.where(features.visible, distances, 0)
    distances = distances.flatten(1)
    weights = (distances / distances.amax(1, keepdim=True).clamp(min=1e-30)) ** 6
    residuals = matches.residuals.view_as(features.patches).flatten(1, 2)
    return (weights[:, None] @ residuals)[:, 0] / weights.sum(1, keepdim=True).clamp(min=1e-30)


def _inner(cells: int, device: torch.device) -> Tensor:
    places = torch.arange(cells, device=device)
    return (places > 0) & (places < cells - 1)
