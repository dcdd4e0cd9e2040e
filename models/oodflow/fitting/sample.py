"""A bounded sample of the user's images, in order, without copies. Only their overviews are held."""

import hashlib
import heapq
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from natsort import natsort_keygen

from oodflow.errors import InputError
from oodflow.fitting.intake import Intake
from oodflow.images.batches import Outcome, decoded
from oodflow.images.data import Data
from oodflow.images.decode import decode
from oodflow.images.frames import Frame, stretched
from oodflow.images.items import Item
from oodflow.images.limits import NO_LIMITS
from oodflow.images.spool import Spool
from oodflow.images.view import View
from oodflow.progress import Progress, silent
from oodflow.signals.bank import NO_FOLD

MOST_IMAGES = 60_000
MOST_FRAME_BYTES = 2 * 2**30
LEAST_IMAGES = 50
_SPOOLED_BYTES_A_BYTE = 4
"""So many bytes of temporary files count as one of memory."""
_LONGEST_REPEAT = 32
_REPEAT_DISTANCE = 0.2
"""A share of the usual distance between two images of the set."""


@dataclass(eq=False)
class Example:
    name: str
    frame: Frame
    """Without its detail."""
    source: Item | None
    """Gives the picture again. A picture that is its own overview needs none."""
    hashes: list[int] = field(default_factory=list)
    """Of this frame, and of the near-copies that it stands for."""
    fold: int = NO_FOLD
    """Among the images that teach the banks."""

    @classmethod
    def of(cls, name: str, frame: Frame, source: Item | None) -> "Example":
        return cls(name, replace(frame, detail=None), source, [frame_hash(frame)])


def draw(
    data: Data,
    view: View,
    seed: int,
    progress: Progress,
    spool: Spool | None = None,
    known: Container[int] = (),
    most: int | None = None,
) -> tuple[list[Example], Intake]:
    """Decode a uniform sample, in natural order of names, without exact duplicates or `known` hashes.

    Each image draws a random rank, and the lowest ranks that fit the budget stay; most of the rest are never decoded.
    With a spool, the examples can be read again.
    """
    ranks, intake = np.random.default_rng(seed), Intake()
    kept: list[tuple[float, int, int, Example]] = []
    size, bar = 0, 1.0
    for position, item in enumerate(data):
        intake.given += 1
        progress("reading", intake.given, 0)
        if (rank := ranks.random()) > bar:
            continue
        try:
            example = Example.of(item.name, frame := decode(picture := item.read(), data.limits, view), None)
        except InputError as error:
            intake.count_unreadable(item.name, error)
            continue
        if example.hashes[0] in known:
            intake.known += 1
            continue
        cost = frame.overview.nbytes
        if spool and (view.roi or frame.overview.shape[1::-1] != frame.size):
            example.source, spooled = spool.keep(item, picture)
            cost += spooled // _SPOOLED_BYTES_A_BYTE
        heapq.heappush(kept, (-rank, position, cost, example))
        size += cost
        while len(kept) > (most or MOST_IMAGES) or size > MOST_FRAME_BYTES:
            negative_rank, _, cost, _ = heapq.heappop(kept)
            size, bar = size - cost, -negative_rank
    natural = natsort_keygen()
    intake.skipped, intake.sampled = data.skipped, len(kept)
    ordered = sorted(kept, key=lambda entry: (natural(entry[3].name), entry[1]))
    return _distinct([entry[3] for entry in ordered], intake), intake


def through(view: View, examples: list[Example], intake: Intake, progress: Progress) -> list[Example]:
    """The examples as another view shows them. Each is changed in place, so that two overviews are never held."""
    kept = []
    for done, (example, outcome) in enumerate(zip(examples, _outcomes(examples, view), strict=True), 1):
        progress("reading", done, len(examples))
        if isinstance(outcome, InputError):
            intake.count_unreadable(example.name, outcome)
            intake.sampled -= 1
        else:
            if view.roi:  # the new overview no longer shows the whole picture
                example.source = example.source or Item.holding(example.name, example.frame.overview)
            example.frame, example.hashes = replace(outcome, detail=None), [frame_hash(outcome)]
            kept.append(example)
    return _distinct(kept, intake)


def read_again(examples: list[Example], view: View) -> list[Frame]:
    """With their detail, if the view has any."""
    if not view.resolution:
        return [example.frame for example in examples]
    frames = []
    for example, outcome in zip(examples, _outcomes(examples, view), strict=True):
        if isinstance(outcome, InputError):
            raise InputError(f"{example.name}: {outcome}. Leave the images as they are until the fit has ended")
        frames.append(outcome)
    return frames


def _outcomes(examples: list[Example], view: View) -> Iterator[Outcome]:
    items = (each.source or Item.holding(each.name, each.frame.overview) for each in examples)
    threads = torch.get_num_threads()
    return (
        outcome
        for batch in decoded(Data(items, NO_LIMITS), view, threads, threads, False, silent)
        for _, outcome in batch
    )


def _distinct(examples: list[Example], intake: Intake) -> list[Example]:
    distinct: dict[int, Example] = {}
    for example in examples:
        distinct.setdefault(example.hashes[0], example)
    intake.duplicates += len(examples) - len(distinct)
    return list(distinct.values())


def without_repeats(examples: list[Example], intake: Intake) -> list[Example]:
    """Keep the first of each burst of near-copies: ten frames of one moment are one piece of evidence, not ten.

    Nearness is judged against the set's own spread, and apart from brightness, so a fixed camera keeps its frames.
    """
    longest = min(_LONGEST_REPEAT, len(examples) // LEAST_IMAGES)
    if longest < 2:
        return examples
    looks = np.stack([_look(example.frame) for example in examples])
    first, second = np.random.default_rng(0).integers(len(looks), size=(2, 2000))
    near = _REPEAT_DISTANCE * np.median(np.linalg.norm(looks[first] - looks[second], axis=1))
    kept, anchor = [examples[0]], 0
    for index in range(1, len(examples)):
        if index - anchor < longest and np.linalg.norm(looks[index] - looks[anchor]) < near:
            kept[-1].hashes += examples[index].hashes
        else:
            kept.append(examples[index])
            anchor = index
    intake.repeats = len(examples) - len(kept)
    return kept


def require_enough(count: int, intake: Intake, remedy: str) -> None:
    if count >= LEAST_IMAGES:
        return
    losses = {"unreadable": intake.unreadable, "duplicates": intake.duplicates, "already fitted on": intake.known}
    lost = "".join(f", {number} {why}" for why, number in losses.items() if number)
    example = f" ({intake.errors[0]})" if intake.errors else ""
    raise InputError(
        f"{count} usable images ({intake.given} given{lost}){example}, but it takes {LEAST_IMAGES} different ones to "
        f"tell what is normal and to hold a false-alarm rate: {remedy}"
    )


def frame_hash(frame: Frame) -> int:
    height, width = frame.overview.shape[:2]
    digest = hashlib.sha256(f"{height}x{width}".encode() + frame.overview.tobytes()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _look(frame: Frame) -> np.ndarray:
    pixels = stretched([frame], 12, 12).ravel().astype(np.float32)
    return (pixels - pixels.mean()) / (pixels.std() + 1)
