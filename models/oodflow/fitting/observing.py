"""Taking a fit's images through some encoders, once, for all the signals that read them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from oodflow.encoders.base import Encoder, Features, Inputs
from oodflow.errors import InputError
from oodflow.fitting.sample import Example
from oodflow.fitting.variants import read_again
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import Detail
from oodflow.inputs.view import WHOLE, View
from oodflow.runtimes import resource_limits
from oodflow.runtimes.training import Begin, Stage, Tensors
from oodflow.scoring import network
from oodflow.scoring.executor import Executor
from oodflow.scoring.spaces import in_order
from oodflow.signals.base import Encoded, ImageSignal, RunOptions, Signal

VALUE = "value|"
DESCRIPTOR = "descriptor|"
PEAK = "peak|"
"""The prefixes under which a table holds values, descriptors, and the highest cell of each map."""
ENCODERS = ""
"""The owner of the table of what the encoders themselves report."""

_MOST_CACHED_BYTES = 2**30


class Table:
    """Tensors with a row for each of some images."""

    def __init__(self) -> None:
        self._rows: dict[Example, int] = {}
        self._tensors: Tensors = {}

    def add(self, examples: list[Example], tensors: Tensors) -> None:
        self._rows |= {example: row for row, example in enumerate(examples, len(self._rows))}
        for name, tensor in tensors.items():
            self._tensors[name] = torch.cat([self._tensors[name], tensor]) if name in self._tensors else tensor

    def __contains__(self, example: Example) -> bool:
        return example in self._rows

    def __getitem__(self, examples: list[Example]) -> Tensors:
        rows = [self._rows[example] for example in examples]
        return {name: tensor[rows] for name, tensor in self._tensors.items()}


class Observer:
    """It keeps the patches of held-out images while memory allows, so that those are encoded only once."""

    def __init__(
        self, encoders: Mapping[str, Encoder], signals: list[Signal], view: View, device: torch.device
    ) -> None:
        self.encoders = encoders
        self.executor = Executor(encoders.values(), signals, view, device)
        self._specs = network.inputs_of(encoders.values(), signals)
        self._view = view if any(isinstance(spec, Detail) for spec in self._specs) else WHOLE
        self._keeps_patches = any(not isinstance(signal, ImageSignal) for signal in signals)
        self._cache: dict[Example, dict[str, Features]] = {}
        self._room = min(_MOST_CACHED_BYTES, resource_limits.memory_bytes() // 8)

    def observe(
        self, wanted: Mapping[Signal, list[Example]], reported: list[Example], held_out: list[Example], begin: Begin
    ) -> dict[str, Table]:
        """A table for each signal's key, of the images that it wants, and one for `ENCODERS`, of those `reported`."""
        readers = defaultdict[Example, list[Signal]](list)
        for example in reported:
            readers[example] = []
        for signal, examples in wanted.items():
            for example in dict.fromkeys(examples):
                readers[example].append(signal)
        passes = defaultdict(list)
        for example, signals in readers.items():
            passes[tuple(signals)].append(example)
        tables = defaultdict[str, Table](Table)
        self._cache.clear()
        for own_signals, examples in passes.items():
            found = self._pass(own_signals, examples, set(held_out), begin("features"))
            for owner in (ENCODERS, *(signal.key for signal in own_signals)):
                own = {name.partition("\t")[2]: each for name, each in found.items() if name.startswith(f"{owner}\t")}
                tables[owner].add(examples, own)
        return tables

    def score(self, signals: list[Signal], examples: list[Example], stage: Stage) -> Tensors:
        """What signals that need the patches make of images of the fit, each with its own group hidden."""

        def of_batch(batch: list[Example]) -> Tensors:
            if any(signal.inputs for signal in signals) or not all(example in self._cache for example in batch):
                return self.score_frames(signals, read_again(batch, self._view), batch)

            def of_rows(rows: list[int]) -> list[tuple[list[int], Tensors]]:
                return [([row], self._outputs(signals, {}, self._cache[batch[row]], [batch[row]])) for row in rows]

            return in_order([each for part in self.executor.share(of_rows, list(range(len(batch)))) for each in part])

        return stage.batches(of_batch, examples, self.executor.batch_size, self.executor.device)

    def score_frames(self, signals: list[Signal], frames: list[Frame], examples: list[Example]) -> Tensors:
        """The same for frames that were made from these images."""

        def work(inputs: Inputs, rows: list[int]) -> Tensors:
            features = network.encode(self.encoders, inputs).features
            halved = {space: _with_patches(each, Tensor.half) for space, each in features.items()}
            return self._outputs(signals, inputs, halved, [examples[row] for row in rows])

        return in_order(self.executor.map(work, frames, self._specs))

    def _outputs(
        self, signals: list[Signal], inputs: Inputs, halved: Mapping[str, Features], examples: list[Example]
    ) -> Tensors:
        """Patches pass through half precision whether they were kept or not, so that a resumed fit ends the same."""
        groups = torch.tensor([example.group for example in examples], device=self.executor.device)
        options = RunOptions(groups, describe=True, search_rows=self.executor.search_rows)
        encoded = Encoded(inputs, {space: _with_patches(each, Tensor.float) for space, each in halved.items()}, options)
        found = {}
        for signal in signals:
            output = signal(encoded)
            found[VALUE + signal.key] = output.value
            found |= {DESCRIPTOR + key: each for key, each in output.descriptors.items()}
            if output.map is not None:
                found[PEAK + signal.key] = output.map.amax((1, 2))
        return found

    def _pass(
        self, signals: tuple[Signal, ...], examples: list[Example], held_out: set[Example], stage: Stage
    ) -> Tensors:
        def of_batch(batch: list[Example]) -> Tensors:
            def work(inputs: Inputs, rows: list[int]) -> Tensors:
                encoded = network.encode(self.encoders, inputs)
                own = [batch[row] for row in rows]
                _require_numbers(encoded.features, own)
                self._keep(encoded.features, own, held_out)
                found = {f"{ENCODERS}\t{name}": each for name, each in self._reported(encoded.features).items()}
                for signal in signals:
                    found |= {f"{signal.key}\t{name}": each for name, each in signal.observe(encoded).items()}
                return found

            return in_order(self.executor.map(work, read_again(batch, self._view), self._specs))

        return stage.batches(of_batch, examples, self.executor.batch_size, self.executor.device)

    def _reported(self, features: Mapping[str, Features]) -> Tensors:
        found = {VALUE + key: each for key, each in network.measurements_of(features).items()}
        found |= {DESCRIPTOR + key: each for key, each in network.descriptors_of(self.encoders, features).items()}
        return found | {PEAK + key: each.amax((1, 2)) for key, each in network.error_maps_of(features).items()}

    def _keep(self, features: Mapping[str, Features], examples: list[Example], held_out: set[Example]) -> None:
        for row, example in enumerate(examples if self._keeps_patches else []):
            if example in held_out and self._room > 0:
                self._cache[example] = {space: _row(each, row) for space, each in features.items()}
                self._room -= sum(
                    each.patches.nbytes for each in self._cache[example].values() if each.patches is not None
                )


def _row(features: Features, row: int) -> Features:
    own = slice(row, row + 1)
    return Features(
        embedding=features.embedding[own].clone(),
        patches=None if features.patches is None else features.patches[own].half(),
        visible=None if features.visible is None else features.visible[own],
    )


def _with_patches(features: Features, convert: Callable[[Tensor], Tensor]) -> Features:
    return features if features.patches is None else replace(features, patches=convert(features.patches))


def _require_numbers(features: Mapping[str, Features], examples: list[Example]) -> None:
    """A detector that was fitted on such features would pass every image."""
    for space, own in features.items():
        finite = own.embedding.isfinite().all(1).tolist()
        if not all(finite):
            raise InputError(
                f"the space {space} gives features that are NaN or infinite, for {examples[finite.index(False)].name}: "
                "check the network, and the normalisation that it expects"
            )
