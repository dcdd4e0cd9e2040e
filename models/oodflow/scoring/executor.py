"""Running a network, or a part of one: on which device, in what batches, and on how many threads."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.base import Encoder, Inputs
from oodflow.flows.density import Density
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import InputSpec
from oodflow.inputs.view import View
from oodflow.progress import Progress, silent
from oodflow.runtimes import cores
from oodflow.runtimes.arithmetic import exact_arithmetic, with_autograd
from oodflow.runtimes.batching import by_shape, stacked
from oodflow.runtimes.devices import batch_scale, in_batches
from oodflow.scoring.feedback import NO_KIND, Examples
from oodflow.scoring.network import Output, ScoringNetwork, map_key
from oodflow.signals.base import RunOptions, Signal

_Done = TypeVar("_Done")
_PIXELS_A_BATCH = 8_000_000
"""Of the frames' detail."""
_CACHED_PIXELS = 500_000
_CACHED_SEARCH_ROWS = 192
_GPU_SEARCH_ROWS = 2048
"""For each 2 GB of the card's memory."""
_MOST_GPU_SCALE = 8


class Executor:
    """A GPU takes a whole batch at once. On a CPU each core gets a few frames of its own, which fit its cache."""

    def __init__(
        self, encoders: Iterable[Encoder], signals: Iterable[Signal], view: View, device: torch.device
    ) -> None:
        encoders = list(encoders)
        densities = [module for signal in signals for module in signal.modules() if isinstance(module, Density)]
        scale = batch_scale(device)
        self.device = device
        self._needs_gradients = any(density.needs_gradients for density in densities)
        self._part_size = min(encoder.cpu_batch_size for encoder in encoders)
        rows = min(256, 4 * self._part_size)
        if view.resolution and any(encoder.has_patches for encoder in encoders):
            rows = min(rows, max(2, int(_PIXELS_A_BATCH / view.detail_area)))
            self._part_size = min(self._part_size, max(1, int(_CACHED_PIXELS / view.detail_area)))
        limits = [density.batch_size for density in densities if density.batch_size]
        self.batch_size = min([max(1, int(rows * min(scale, _MOST_GPU_SCALE))), *limits])
        self.search_rows = int(_GPU_SEARCH_ROWS * scale) if device.type == "cuda" else _CACHED_SEARCH_ROWS

    def map(
        self, work: Callable[[Inputs, list[int]], _Done], frames: Sequence[Frame], specs: Sequence[InputSpec]
    ) -> list[tuple[list[int], _Done]]:
        """`work` on batches of one shape. It is told which of the frames each holds, and so is the caller."""

        def on_rows(rows: list[int]) -> list[tuple[list[int], _Done]]:
            own = [frames[row] for row in rows]
            shapes = [[rows[place] for place in places] for places in by_shape(own, specs)]
            return [(each, work(stacked([frames[row] for row in each], specs, self.device), each)) for each in shapes]

        ordered = [row for rows in by_shape(frames, specs) for row in rows]
        return [batch for batches in self.share(on_rows, ordered) for batch in batches]

    def share(self, work: Callable[[list[int]], _Done], rows: list[int]) -> list[_Done]:
        """`work` on slices of `rows`, in exact arithmetic and without gradients."""

        def exactly(part: list[int]) -> _Done:
            with exact_arithmetic(self.device), torch.no_grad():
                return work(part)

        if self.device.type == "cuda" or self._needs_gradients:
            with with_autograd():  # out of a caller's inference mode, in which a density could not turn them on
                return [exactly(rows)]
        rows_a_thread = max(self._part_size / 8 - 0.25, self._part_size / 16)
        return cores.side_by_side(exactly, rows, self._part_size, rows_a_thread)

    def read(
        self, network: ScoringNetwork, frames: Sequence[Frame], describe: bool = False, progress: Progress = silent
    ) -> list["Reading"]:
        """A reading for each frame, in order. Batches halve if memory runs out."""
        options = RunOptions(describe=describe, search_rows=self.search_rows)

        def work(inputs: Inputs, rows: list[int]) -> list[Reading]:
            return _readings(network(*inputs.values(), options=options), network, describe)

        def read_batch(batch: Sequence[Frame]) -> list[Reading]:
            found: dict[int, Reading] = {}
            for rows, own in self.map(work, batch, network.inputs):
                found |= dict(zip(rows, own, strict=True))
            return [found[row] for row in range(len(batch))]

        readings: list[Reading] = []
        for _, part in in_batches(read_batch, frames, self.batch_size, self.device):
            readings += part
            progress("score", len(readings), len(frames))
        return readings


class Reading(NamedTuple):
    """One frame's row of a network's `Output`, on the host."""

    score: float
    p_value: float
    values: dict[str, float]
    terms: np.ndarray
    product: int
    boost: float
    kind: int
    map_key: str | None
    anomaly_map: np.ndarray | None
    maps: dict[str, np.ndarray]
    descriptors: dict[str, np.ndarray]
    embeddings: dict[str, np.ndarray]
    """These two are filled only if they were asked for."""


def examples_of(readings: list[Reading], **labels: np.ndarray) -> Examples:
    if not readings:
        return Examples()
    values = {key: np.array([each.values[key] for each in readings]) for key in readings[0].values}
    descriptors = {key: np.stack([each.descriptors[key] for each in readings]) for key in readings[0].descriptors}
    return Examples(values, descriptors, labels)


def _readings(output: Output, network: ScoringNetwork, describe: bool) -> list[Reading]:
    """The numbers cross to the host in one piece, since each crossing waits for the device."""
    boost = torch.zeros_like(output.score) if output.boost is None else output.boost
    kind = torch.full_like(output.score, NO_KIND) if output.kind is None else output.kind
    columns = [output.score, output.p_value, output.product, boost, kind, *output.values.values()]
    table = torch.stack([column.double() for column in columns], 1).tolist()
    terms = _host(output.terms)
    key = map_key(output.maps, network.scorers)
    heat = None if output.anomaly_map is None else _host(output.anomaly_map)
    maps = {name: _host(each) for name, each in output.maps.items()}
    descriptors = {name: _host(each) for name, each in output.descriptors.items()} if describe else {}
    embeddings = {name: _host(each) for name, each in output.embeddings.items()} if describe else {}
    return [
        Reading(
            score=score,
            p_value=p_value,
            values=dict(zip(output.values, values, strict=True)),
            terms=terms[row],
            product=int(product),
            boost=own_boost,
            kind=int(own_kind),
            map_key=key,
            anomaly_map=None if heat is None else heat[row],
            maps={name: each[row] for name, each in maps.items()},
            descriptors={name: each[row] for name, each in descriptors.items()},
            embeddings={name: each[row] for name, each in embeddings.items()},
        )
        for row, (score, p_value, product, own_boost, own_kind, *values) in enumerate(table)
    ]


def _host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
