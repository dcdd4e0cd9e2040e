"""A detector's spaces, read together."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.features import Features
from oodflow.encoders.names import PIXEL_AE
from oodflow.errors import InputError
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.progress import Progress, Stopwatch, silent
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.devices import in_batches
from oodflow.signals.kinds import Values, key_of
from oodflow.signals.patches import combined, worst
from oodflow.signals.search import Search
from oodflow.spaces.space import Space

VERDICT = "verdict"
"""The stage from the spaces' signals to results."""


@dataclass
class Reading:
    """What the spaces see in N frames."""

    features: dict[str, Features]
    values: Values
    maps: list[Tensor]
    """For each frame, rows x columns of how strange each place is. Some spaces have none."""


@dataclass(frozen=True)
class Ensemble:
    view: View
    spaces: list[Space]
    searches: list[Search]

    @property
    def rows_a_batch(self) -> int:
        return min(space.rows_a_batch(self.view) for space in self.spaces)

    @property
    def mapping_spaces(self) -> list[str]:
        """Those that make the map."""
        return (
            self.searches[0].spaces if self.searches else [each.name for each in self.spaces if each.name == PIXEL_AE]
        )

    @property
    def map_signal(self) -> str:
        return self.searches[0].key if self.searches else key_of(PIXEL_AE, "reconstruction")

    def space(self, name: str | None = None) -> Space:
        """The first, unless one is named."""
        found = {space.name: space for space in self.spaces}
        if name is not None and name not in found:
            raise InputError(f"this detector has no space {name!r}; it has {', '.join(found)}")
        return found[name] if name else self.spaces[0]

    @torch.no_grad()
    def read(self, frames: list[Frame], progress: Progress = silent, stopwatch: Stopwatch | None = None) -> Reading:
        found, stopwatch = {}, stopwatch or Stopwatch()
        with exact_arithmetic():
            for space in self.spaces:
                with stopwatch.timing(space.name):
                    found[space.name] = self._read_in(space, frames, progress)
        with stopwatch.timing(VERDICT):
            return self.combine(found)

    def combine(self, found: dict[str, Features]) -> Reading:
        """The map is that of the first search, or else the autoencoder's error."""
        columns = {key_of(name, kind): column for name, each in found.items() for kind, column in each.values.items()}
        searched = [self._maps(search, found) for search in self.searches]
        for search, maps in zip(self.searches, searched, strict=True):
            columns[search.key] = torch.stack([worst(each, search) for each in maps])
        grids = found[PIXEL_AE].grids if PIXEL_AE in found else []
        return Reading(found, as_values(columns), searched[0] if searched else [grid[..., 0] for grid in grids])

    def traits(self, reading: Reading) -> dict[str, np.ndarray]:
        return {
            key_of(space.name, name): rows.float().cpu().numpy()
            for space in self.spaces
            for name, rows in space.traits(reading.features[space.name]).items()
        }

    def locate(self, reading: Reading, key: str, row: int) -> np.ndarray | None:
        """The map of a signal of the whole image, if it has one."""
        for space in self.spaces:
            for name, signal in space.each_signal().items():
                if key_of(space.name, name) == key:
                    found = signal.locate(reading.features[space.name][[row]])
                    return None if found is None else found[0].double().cpu().numpy()
        return None

    def _read_in(self, space: Space, frames: list[Frame], progress: Progress) -> Features:
        parts = []
        for _, part in in_batches(space.read, frames, space.rows_a_batch(self.view), space.device):
            parts.append(part)
            progress(f"{space.name}: score", sum(map(len, parts)), len(frames))
        if space.device.type == "cuda":  # or its time would be counted in the next stage
            torch.cuda.synchronize(space.device)
        return Features.joined(parts)

    def _maps(self, search: Search, found: dict[str, Features]) -> list[Tensor]:
        standardised = []
        for space in self.spaces:
            if space.bank and space.name in search.spaces:
                median, reach = space.bank.usual
                standardised.append(
                    [((grid[..., 0] - median) / reach).nan_to_num() for grid in found[space.name].grids]
                )
        return [combined(list(maps), search) for maps in zip(*standardised, strict=True)]


def as_values(columns: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {key: column.double().cpu().numpy() for key, column in columns.items()}
