"""An encoder, a flow on its features, signals, and perhaps a bank of its patches."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.encoders.base import Files, Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.flows.choice import build_flow, choose_flow
from oodflow.flows.paper.density import PaperDensity
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import WHOLE, View
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.devices import batch_scale
from oodflow.runtimes.training import Stage
from oodflow.signals.bank import NO_FOLD, Bank, Layout
from oodflow.signals.base import Signal
from oodflow.signals.kinds import PALETTE
from oodflow.signals.likelihood import Likelihood
from oodflow.spaces.registry import describe

_PIXELS_A_BATCH = 8_000_000
"""Of frames' detail."""


class Space(nn.Module):
    def __init__(
        self, name: str, device: torch.device, stored: Settings | None = None, files: Files | None = None
    ) -> None:
        """Given its stored settings it is ready for its weights. Otherwise `choose` its settings and `build` it."""
        super().__init__()
        self.name, self.device, self._description = name, device, describe(name)
        self.encoder = self._description.encoder(name, device, stored, files)
        self.bank: Bank | None = None
        if stored is not None:
            self.build(stored)

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        settings = self.encoder.choose(training, plan, view)
        settings |= choose_flow(settings["shape"], len(training), self._description.paper_flow, plan)
        settings["signals"] = []
        for signal in (Likelihood,) if plan.paper else self._description.signals:
            if (added := signal.choose(settings, len(training))) is not None:
                settings |= added | {"signals": [*settings["signals"], signal.kind.name]}
        return settings

    def build(self, settings: Settings) -> None:
        self.settings = settings
        self.encoder.build(settings)
        if "bank" in settings:
            self.bank = Bank(Layout(**settings["bank"]))
        self._build_judges()

    def forget(self) -> None:
        """All that it has learned, but for its bank."""
        if self.encoder.learns:
            self.encoder.build(self.settings)
        self._build_judges()

    def _build_judges(self) -> None:
        self.density = build_flow(self.settings)
        chosen = (signal for signal in self._description.signals if signal.kind.name in self.settings["signals"])
        self.signals = nn.ModuleDict({signal.kind.name: signal(self.settings) for signal in chosen})
        self.to(self.device)

    def adopt(self, bank: Bank) -> None:
        self.bank, self.settings = bank, self.settings | {"bank": bank.layout.model_dump()}

    def with_bank(self, bank: Bank) -> "Space":
        """A twin that shares all else."""
        twin = copy.copy(self)
        twin._modules = dict(self._modules)
        twin.adopt(bank)
        return twin

    @property
    def paper(self) -> bool:
        return "paper" in self.settings

    def rows_a_batch(self, view: View) -> int:
        rows = self.encoder.batch_size
        if isinstance(self.density, PaperDensity):
            rows = min(rows, self.density.batch_size)
        if view.resolution and self.encoder.has_patches:
            rows = min(rows, max(2, int(_PIXELS_A_BATCH / view.detail_area)))
        return max(1, int(rows * batch_scale(self.device)))

    def read(self, frames: list[Frame], folds: Sequence[int] | None = None, signals: bool = True) -> Features:
        """One batch. Its grids come back as maps of how strange each place is, with a depth of one.

        A frame that taught the bank must come with its fold.
        """

        def work(rows: list[int]) -> Features:
            found = self.encode([frames[row] for row in rows])
            if self.bank:
                maps, spots = zip(
                    *(
                        self.bank.search(grid, visible_cells(grid, frames[row]), folds[row] if folds else NO_FOLD)
                        for grid, row in zip(found.grids, rows, strict=True)
                    ),
                    strict=True,
                )
                found.grids, found.extras["spot"] = [each[..., None] for each in maps], torch.stack(spots)
            elif self.encoder.has_patches:
                found.grids = []
            return self.with_signals(found) if signals and not self.paper else found

        found = Features.joined(self.encoder.share(work, list(range(len(frames)))))
        return self.with_signals(found) if signals and self.paper else found  # it needs gradients, which `share` lacks

    def encode(self, frames: list[Frame]) -> Features:
        """With what its signals observe. A few frames, on the calling thread."""
        return self.observed(Overviews(frames, self.device), self.encoder.encode(frames))

    def observed(self, overviews: Overviews, found: Features) -> Features:
        for signal in self.each_signal().values():
            found.extras |= signal.observe(overviews, found)
        return found

    def patches(self, frames: list[Frame]) -> Tensor:
        """All that are not masked, in one list."""
        shared = self.encoder.share(lambda rows: self.encoder.encode([frames[r] for r in rows]), [*range(len(frames))])
        grids = zip(Features.joined(shared).grids, frames, strict=True)
        return torch.cat([grid[visible_cells(grid, frame)] for grid, frame in grids])

    def traits(self, found: Features) -> dict[str, Tensor]:
        """What is the same whichever images it was fitted on, and wherever in the frame a thing lies."""
        if self.paper:
            return {}
        named = {name: found.extras[name] for name in ("spot", "energies", PALETTE.name) if name in found.extras}
        return named | ({} if self.encoder.learns else {"whole": found.whole})

    def with_signals(self, features: Features) -> Features:
        read = {name: signal.read(features, self.density) for name, signal in self.each_signal().items()}
        return replace(features, values=read | features.values)

    def each_signal(self) -> dict[str, Signal]:
        return {name: signal for name, signal in self.signals.items() if isinstance(signal, Signal)}

    @exact_arithmetic()
    def encode_all(self, frames: list[Frame], stage: Stage) -> Tensor:
        """N x width."""

        def work(batch: list[Frame]) -> dict[str, Tensor]:
            return {"whole": self.read(batch, signals=False).whole}

        return stage.batches(work, frames, self.rows_a_batch(WHOLE), self.device)["whole"]


def visible_cells(grid: Tensor, frame: Frame) -> Tensor:
    return torch.from_numpy(frame.visible_cells(*grid.shape[:2])).to(grid.device)
