"""Training a detector's encoders and signals, and scoring each held-out image by models that did not learn from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from oodflow.config import FitConfig
from oodflow.encoders.base import Encoder
from oodflow.fitting import products
from oodflow.fitting.checkpoints import Checkpoints
from oodflow.fitting.observing import DESCRIPTOR, ENCODERS, PEAK, VALUE, Observer, Table
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.runtimes.arithmetic import exact_arithmetic, seeded
from oodflow.runtimes.training import Begin, Stage, Tensors
from oodflow.scoring.feedback import Examples
from oodflow.scoring.network import EMBEDDING, map_key
from oodflow.signals import kinds
from oodflow.signals.base import ImageSignal, Observations, Signal
from oodflow.signals.kinds import Values, key_of
from oodflow.signals.likelihood import Likelihood

_MOST_STEPS_A_ROUND = 60


@dataclass
class HeldOut:
    """What a detector makes of normal images that it did not learn from, and of their variants."""

    rows: dict[Example, int]
    examples: Examples
    peaks: np.ndarray
    """The highest cell of each anomaly map."""

    def __getitem__(self, examples: list[Example]) -> Examples:
        return self.examples[[self.rows[example] for example in examples]]

    def peaks_of(self, examples: list[Example]) -> np.ndarray:
        return self.peaks[[self.rows[example] for example in examples]]


def with_variants(examples: list[Example]) -> list[Example]:
    return [each for example in examples for each in (example, example.variant) if each is not None]


def memory_rows(split: Split, view: View) -> list[Example]:
    """What teaches a signal that can hide a group. Held-out images do too, where images are few or costly."""
    return with_variants(split.everyone if split.others or view.resolution else split.training)


@dataclass
class Trainer:
    """The frozen encoders are taken together, since one signal may read several. Each that learns is taken alone."""

    encoders: Mapping[str, Encoder]
    signals: list[Signal]
    view: View
    split: Split
    config: FitConfig
    checkpoints: Checkpoints
    device: torch.device

    product_embedding: str | None = None
    product_centres: Tensor = field(default_factory=lambda: torch.zeros(0, 0))
    product_of: dict[Example, int] = field(default_factory=dict)
    suspects: list[Example] = field(default_factory=list)
    """Their strangest patches were kept out of the banks."""
    training_values: Values = field(default_factory=dict)
    """With one split: the signals of the training images, which the models flatter. Some cover only the first."""
    flow_gains: dict[str, float] = field(default_factory=dict)
    _searching: Observer | None = None

    def run(self) -> HeldOut:
        frozen = [space for space, encoder in self.encoders.items() if not encoder.learns]
        parts = [frozen] if frozen else []
        parts += [[space] for space in self.encoders if space not in frozen]
        examples = with_variants(self.split.held_out)
        found: Tensors = {}
        for spaces in parts:
            with seeded(self.config.seed, self.device), exact_arithmetic(self.device):
                found |= self._train(spaces)[examples]
        peaks = _under(PEAK, found)
        mapped = map_key(peaks, {signal.key: signal for signal in self.signals})
        values = {key: each.astype(float) for key, each in _under(VALUE, found).items()}
        return HeldOut(
            rows={example: row for row, example in enumerate(examples)},
            examples=Examples(values, _under(DESCRIPTOR, found)),
            peaks=peaks[mapped] if mapped else np.ones(len(examples)),
        )

    def patch_values(self, frames: list[Frame], examples: list[Example], stage: Stage) -> Values:
        """What the signals that need patches make of frames that were made from these images of the fit."""
        observer = self._searching
        assert observer is not None
        signals = [signal for signal in self.signals if not isinstance(signal, ImageSignal)]

        def work(rows: range) -> Tensors:
            return observer.score_frames(signals, frames[rows.start : rows.stop], examples[rows.start : rows.stop])

        return _under(VALUE, stage.batches(work, range(len(frames)), observer.executor.batch_size, self.device))

    def _train(self, spaces: list[str]) -> Table:
        encoders = {space: self.encoders[space] for space in spaces}
        signals = [signal for signal in self.signals if signal.config.spaces[0] in spaces]
        observer = Observer(encoders, signals, self.view, self.device)
        learns = any(encoder.learns for encoder in encoders.values())
        held_out = with_variants(self.split.held_out)

        def begin(what: str) -> Stage:
            return self.checkpoints.begin(f"{'+'.join(spaces)}: {what}")

        tables: dict[str, Table] = {}
        scored = []
        for each in self.split.rounds:
            if learns or not tables:
                self._learn(encoders, each, begin)
                wanted = {signal: self._wanted(signal, held_out) for signal in signals}
                tables = observer.observe(wanted, held_out, held_out, begin)
                self._find_products(encoders, tables[ENCODERS])
                self._fit_memories(signals, tables, begin)
            for signal in signals:
                if not signal.hides_groups:
                    training = self._observations(tables[signal.key], self._training(signal, each))
                    validation = self._observations(tables[signal.key], with_variants(each.validation))
                    signal.fit(training, validation, begin)
            tested = with_variants(each.calibration) if self.split.others else held_out
            found = tables[ENCODERS][tested] | self._score(signals, observer, tables, tested, begin)
            levels = self._levels(signals, tables, each) if learns and self.split.others else {}
            scored.append((tested, found, levels))
        self._measure_flows(signals, tables, *scored[-1][:2])
        self._score_training(signals, observer, tables, begin)
        result = Table()
        for tested, found, levels in scored:
            # The code of each round's autoencoder has a scale of its own, which shifts its likelihoods.
            result.add(tested, found | {key: found[key] - level + scored[-1][2][key] for key, level in levels.items()})
        return result

    def _learn(self, encoders: Mapping[str, Encoder], split: Split, begin: Begin) -> None:
        for encoder in encoders.values():
            if encoder.learns:
                limit = None if self.config.settings.uses_every_image else encoder.training_limit
                training = [example.frame for example in with_variants(split.training)[:limit]]
                validation = [example.frame for example in with_variants(split.validation)]
                most_steps = _MOST_STEPS_A_ROUND if self.split.others else None
                encoder.learn(training, validation, self.config, begin, most_steps)

    def _training(self, signal: Signal, split: Split) -> list[Example]:
        rows = memory_rows(self.split, self.view) if signal.hides_groups else with_variants(split.training)
        if self.config.settings.uses_every_image:
            return rows
        return rows[
            : min(signal.training_limit, *(self.encoders[each].training_limit for each in signal.config.spaces))
        ]

    def _wanted(self, signal: Signal, held_out: list[Example]) -> list[Example]:
        wanted = [example for each in self.split.rounds for example in self._training(signal, each)]
        needs_held_out = isinstance(signal, ImageSignal) or not signal.hides_groups
        return wanted + held_out if needs_held_out else wanted

    def _find_products(self, encoders: Mapping[str, Encoder], reported: Table) -> None:
        space = next((space for space in encoders if not kinds.is_pixel_space(space)), None)
        if space is None or self.config.settings.likelihood_only:
            return
        self.product_embedding = key_of(space, EMBEDDING)
        originals = [example for example in self.split.everyone if example in reported]
        everyone = with_variants(originals)
        centres = products.centres(reported[originals][DESCRIPTOR + self.product_embedding].cpu().numpy())
        embeddings = reported[everyone][DESCRIPTOR + self.product_embedding]
        self.product_centres = embeddings.new_tensor(centres)
        nearest = torch.cdist(embeddings, self.product_centres).argmin(1).tolist()
        self.product_of = dict(zip(everyone, nearest, strict=True))

    def _fit_memories(self, signals: list[Signal], tables: Mapping[str, Table], begin: Begin) -> None:
        for signal in signals:
            if signal.hides_groups:
                rows = self._training(signal, self.split)
                table = tables[signal.key]
                signal.fit(self._observations(table, rows), self._observations(table, []), begin)
                self.suspects += [rows[row] for row in signal.suspects]

    def _observations(self, table: Table, examples: list[Example]) -> Observations:
        originals = {each.variant: row for row, each in enumerate(examples)}
        labels = [
            (each.group, each.fold, self.product_of.get(each, 0), originals.get(each, row))
            for row, each in enumerate(examples)
        ]
        return Observations(table[examples], *torch.tensor(labels, device=self.device).reshape(-1, 4).T)

    def _score(
        self,
        signals: list[Signal],
        observer: Observer,
        tables: Mapping[str, Table],
        tested: list[Example],
        begin: Begin,
    ) -> Tensors:
        observing = [signal for signal in signals if isinstance(signal, ImageSignal)]
        found = self._score_observed(observing, observer, tables, tested, begin("calibration"))
        searching = [signal for signal in signals if not isinstance(signal, ImageSignal)]
        if searching:
            self._searching = observer
            found |= observer.score(searching, tested, begin("patches"))
        return found

    def _score_observed(
        self,
        signals: list[ImageSignal],
        observer: Observer,
        tables: Mapping[str, Table],
        rows: list[Example],
        stage: Stage,
    ) -> Tensors:
        def work(batch: list[Example]) -> Tensors:
            groups = torch.tensor([example.group for example in batch], device=self.device)
            return {VALUE + each.key: each.score(tables[each.key][batch], groups).value for each in signals}

        slow = self.config.settings.likelihood_only
        return stage.batches(work, rows, observer.executor.batch_size if slow else 256, self.device)

    def _levels(self, signals: list[Signal], tables: Mapping[str, Table], split: Split) -> Tensors:
        """The median likelihood of a round's validation images."""
        validation = with_variants(split.validation)
        flows = [signal for signal in signals if isinstance(signal, Likelihood)]
        return {VALUE + each.key: each.score(tables[each.key][validation]).value.median() for each in flows}

    def _measure_flows(
        self, signals: list[Signal], tables: Mapping[str, Table], tested: list[Example], found: Tensors
    ) -> None:
        """By how many nats each kept flow beats its Gaussian on the images that it did not train on."""
        for signal in signals:
            if isinstance(signal, Likelihood) and not signal.hides_groups:
                gaussian = signal.density.gaussian_log_density(tables[signal.key][tested]["embedding"])
                self.flow_gains[signal.space] = float((found[VALUE + signal.key] - gaussian).mean())

    def _score_training(
        self, signals: list[Signal], observer: Observer, tables: Mapping[str, Table], begin: Begin
    ) -> None:
        if self.split.others or self.config.settings.likelihood_only:
            return
        for signal in signals:
            if isinstance(signal, ImageSignal):
                rows = [example for example in self.split.training if example in tables[signal.key]]
                found = self._score_observed([signal], observer, tables, rows, begin("training images"))
                self.training_values |= _under(VALUE, found)


def _under(prefix: str, tensors: Tensors) -> dict[str, np.ndarray]:
    names = sorted(name for name in tensors if name.startswith(prefix))
    return {name.removeprefix(prefix): tensors[name].cpu().numpy() for name in names}
