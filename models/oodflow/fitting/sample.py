"""A bounded sample of the user's images, in order, without copies. Only their overviews are held."""

import hashlib
import heapq
import os
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from natsort import natsort_keygen

from oodflow.errors import InputError
from oodflow.fitting import duplicates, labels
from oodflow.fitting.summary import DatasetSummary
from oodflow.fitting.tolerance import Variation
from oodflow.inputs.batches import Outcome, decoded
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode, surveyed
from oodflow.inputs.frames import Frame
from oodflow.inputs.items import Item
from oodflow.inputs.limits import NO_LIMITS
from oodflow.inputs.spool import Spool
from oodflow.inputs.view import View
from oodflow.inputs.window import Levels
from oodflow.progress import Progress, silent

MOST_IMAGES = 60_000
MOST_FRAME_BYTES = 2 * 2**30
_SPOOLED_BYTES_A_BYTE = 4
"""So many bytes of temporary files count as one of memory."""


@dataclass(eq=False)
class Example:
    name: str
    frame: Frame
    """Without its detail."""
    source: Item | None
    """Gives the picture again. A picture that is its own overview needs none."""
    hashes: list[int] = field(default_factory=list)
    """Of this frame, and of the copies that it stands for."""
    timed: bool = False
    """Whether it is a frame of a video."""
    levels: Levels | None = None
    """If it has more than 8 bits."""
    scene: int | None = None
    """Shared by images that may be copies of one another."""
    group: int = 0
    fold: int = 0
    """Images of one group are too alike to vouch for each other, and lie in one fold."""
    variation: Variation | None = None
    """If it is shown with a tolerated change."""
    variant: "Example | None" = None
    calibrates_varied: bool = False

    def item(self) -> Item:
        return self.source or Item.holding(self.name, self.frame.overview)


def draw(
    data: Data,
    view: View,
    seed: int,
    progress: Progress,
    spool: Spool | None = None,
    known: Container[int] = (),
    most: int | None = None,
    deep: Spool | None = None,
    all_normal: bool = True,
) -> tuple[list[Example], DatasetSummary]:
    """Decode a uniform sample, in natural order of names, without exact duplicates or `known` hashes.

    Each image draws a random rank, and the lowest ranks that fit the budget stay; most of the rest are never decoded.
    With a spool, the examples can be read again. With `deep`, no window has been chosen yet: pictures of more than 8
    bits give their levels, and wait there to be read through it.
    """
    ranks = np.random.default_rng(seed)
    summary = DatasetSummary()
    kept: list[tuple[float, int, int, Example]] = []
    size = 0
    bar = 1.0
    folders = Counter[str]()
    for position, item in enumerate(data.for_view(view)):
        summary.given += 1
        folders[os.path.dirname(item.name)] += 1
        progress("reading", summary.given, 0)
        rank = ranks.random()
        if rank > bar:
            continue
        try:
            picture = item.read()
            frame, levels = surveyed(picture, data.limits) if deep else (decode(picture, data.limits, view), None)
        except InputError as error:
            summary.count_unreadable(item.name, error)
            continue
        example = Example(item.name, replace(frame, detail=None), None, [frame_hash(frame)])
        example.timed = item.time is not None
        example.levels = levels
        if example.hashes[0] in known:
            summary.known += 1
            continue
        cost = frame.overview.nbytes if frame.vector is None else frame.vector.nbytes
        altered = view.roi or view.window or frame.overview.shape[1::-1] != frame.size
        keeper = spool if altered else None
        if levels:
            keeper = deep
        if keeper:
            example.source, spooled = keeper.keep(item, picture)
            cost += spooled // _SPOOLED_BYTES_A_BYTE
        heapq.heappush(kept, (-rank, position, cost, example))
        size += cost
        while len(kept) > (most or MOST_IMAGES) or size > MOST_FRAME_BYTES:
            negative_rank, _, cost, _ = heapq.heappop(kept)
            size -= cost
            bar = -negative_rank
    summary.warnings = labels.check(folders, data.named_paths) if all_normal else []
    natural = natsort_keygen()
    summary.skipped = data.skipped
    summary.sampled = len(kept)
    ordered = sorted(kept, key=lambda entry: (natural(entry[3].name), entry[1]))
    return _distinct([entry[3] for entry in ordered], summary), summary


def through(view: View, examples: list[Example], summary: DatasetSummary, progress: Progress) -> list[Example]:
    """The examples as another view shows them. Each is changed in place, so that two overviews are never held."""
    kept = []
    for done, (example, outcome) in enumerate(zip(examples, _outcomes(examples, view), strict=True), 1):
        progress("reading", done, len(examples))
        if isinstance(outcome, InputError):
            summary.count_unreadable(example.name, outcome)
            summary.sampled -= 1
        else:
            if view.roi or view.window:  # the new overview is no longer the picture itself
                example.source = example.item()
            example.frame = replace(outcome, detail=None)
            example.hashes = [frame_hash(outcome)]
            kept.append(example)
    return _distinct(kept, summary)


def _outcomes(examples: list[Example], view: View) -> Iterator[Outcome]:
    items = (each.item() for each in examples)
    threads = torch.get_num_threads()
    return (
        outcome
        for batch in decoded(Data(items, NO_LIMITS), view, threads, threads, False, silent)
        for _, outcome in batch
    )


def _distinct(examples: list[Example], summary: DatasetSummary) -> list[Example]:
    distinct: dict[int, Example] = {}
    for example in examples:
        distinct.setdefault(example.hashes[0], example)
    summary.duplicates += len(examples) - len(distinct)
    return list(distinct.values())


def one_of_each_scene(examples: list[Example], summary: DatasetSummary) -> list[Example]:
    """Five copies of a picture are one piece of evidence, and a copy held out would find its twin among the rest.

    Doubtful copies stay, and share a `scene`. A video's frames all stay, since each is nearly a copy of the last.
    """
    if is_footage(examples) or any(example.frame.vector is not None for example in examples):
        return examples
    found = duplicates.copies([example.frame for example in examples])
    for scene, rows in enumerate(found.doubtful):
        for row in rows:
            examples[row].scene = scene
    kept = []
    for first, *others in found.sure:
        kept.append(examples[first])
        for other in others:
            examples[first].hashes += examples[other].hashes
            summary.count_copy(examples[other].name, examples[first].name)
    return kept


def is_footage(examples: list[Example]) -> bool:
    return 2 * sum(example.timed for example in examples) > len(examples)


def require_enough(count: int, least: int, summary: DatasetSummary, remedy: str) -> None:
    if count >= least:
        return
    lost = "".join(f", {number} {why}" for why, number in summary.left_out().items())
    example = f" ({summary.errors[0]})" if summary.errors else ""
    raise InputError(
        f"{count} usable images ({summary.given} given{lost}){example}, but it takes {least} different ones to "
        f"tell what is normal and to hold a false-alarm rate: {remedy}"
    )


def frame_hash(frame: Frame) -> int:
    height, width = frame.overview.shape[:2]
    content = frame.overview if frame.vector is None else frame.vector
    digest = hashlib.sha256(f"{height}x{width}".encode() + content.tobytes()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)
