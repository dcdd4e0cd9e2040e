"""Taking a fit's images through a space, batch by batch."""

from collections.abc import Callable
from functools import partial

from oodflow.encoders.features import Features
from oodflow.fitting.sample import Example, read_again
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import WHOLE, View
from oodflow.runtimes.training import Stage, Tensors
from oodflow.signals.bank import candidates
from oodflow.spaces.space import Space, visible_cells


def read(space: Space, view: View, examples: list[Example], stage: Stage, signals: bool = True) -> Features:
    def work(batch: list[Example], frames: list[Frame]) -> Features:
        return space.read(frames, [example.fold for example in batch], signals)

    return _in_batches(work, space, view, examples, stage)


def learn_from(space: Space, view: View, examples: list[Example], stage: Stage, observed: bool) -> Features:
    """Features without grids, and with what signals observe only if asked."""

    def encode(frames: list[Frame], rows: list[int]) -> Features:
        found = (space if observed else space.encoder).encode([frames[row] for row in rows])
        found.grids = []
        return found

    return _shared(encode, space, view, examples, stage)


def offer(space: Space, view: View, examples: list[Example], stage: Stage) -> Features:
    """Features whose grids hold each image's candidates for a bank, in one row."""

    def encode(frames: list[Frame], rows: list[int]) -> Features:
        found = space.encode(own := [frames[row] for row in rows])
        shown = (grid[visible_cells(grid, frame)] for grid, frame in zip(found.grids, own, strict=True))
        found.grids = [candidates(patches, len(examples))[None] for patches in shown]
        return found

    return _shared(encode, space, view, examples, stage)


def _shared(
    encode: Callable[[list[Frame], list[int]], Features],
    space: Space,
    view: View,
    examples: list[Example],
    stage: Stage,
) -> Features:
    def work(_: list[Example], frames: list[Frame]) -> Features:
        return Features.joined(space.encoder.share(partial(encode, frames), list(range(len(frames)))))

    return _in_batches(work, space, view, examples, stage)


def _in_batches(
    work: Callable[[list[Example], list[Frame]], Features],
    space: Space,
    view: View,
    examples: list[Example],
    stage: Stage,
) -> Features:
    def flat(batch: list[Example]) -> Tensors:
        return work(batch, read_again(batch, view if space.encoder.has_patches else WHOLE)).flat()

    return Features.from_flat(stage.batches(flat, examples, space.rows_a_batch(view), space.device))
