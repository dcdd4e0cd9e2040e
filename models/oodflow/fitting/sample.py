"""A bounded sample of the user's images, in order, without copies."""

import hashlib
import heapq
from collections.abc import Container
from dataclasses import dataclass, field

import numpy as np
from natsort import natsort_keygen

from oodflow.errors import InputError
from oodflow.images.data import Data
from oodflow.images.decode import Frame, resize
from oodflow.progress import Progress
from oodflow.storage.manifest import Intake

MOST_IMAGES = 60_000
MOST_FRAME_BYTES = 2 * 2**30
LEAST_IMAGES = 50
_LONGEST_REPEAT = 32
_REPEAT_DISTANCE = 0.2
"""A share of the usual distance between two images of the set."""
_QUOTED_ERRORS = 5


@dataclass
class Example:
    name: str
    frame: Frame
    hashes: list[int] = field(default_factory=list)
    """Of this frame, and of the near-copies that it stands for."""


def draw(
    data: Data, seed: int, progress: Progress, known: Container[int] = (), most: int | None = None
) -> tuple[list[Example], Intake]:
    """Decode a uniform sample, in natural order of names, without exact duplicates or `known` hashes.

    Each image draws a random rank, and the lowest ranks that fit the budget stay; most of the rest are never decoded.
    """
    ranks, intake = np.random.default_rng(seed), Intake()
    kept: list[tuple[float, int, Example]] = []
    size, bar = 0, 1.0
    for position, item in enumerate(data):
        intake.given += 1
        progress("reading", intake.given, 0)
        if (rank := ranks.random()) > bar:
            continue
        try:
            frame = item.frame(data.limits)
        except InputError as error:
            intake.unreadable += 1
            intake.errors = [*intake.errors, f"{item.name}: {error}"][:_QUOTED_ERRORS]
            continue
        if (digest := frame_hash(frame)) in known:
            intake.known += 1
            continue
        heapq.heappush(kept, (-rank, position, Example(item.name, frame, [digest])))
        size += frame.nbytes
        while len(kept) > (most or MOST_IMAGES) or size > MOST_FRAME_BYTES:
            negative_rank, _, dropped = heapq.heappop(kept)
            size, bar = size - dropped.frame.nbytes, -negative_rank
    natural = natsort_keygen()
    distinct: dict[int, Example] = {}
    for _, _, example in sorted(kept, key=lambda entry: (natural(entry[2].name), entry[1])):
        distinct.setdefault(example.hashes[0], example)
    intake.skipped, intake.sampled, intake.duplicates = data.skipped, len(kept), len(kept) - len(distinct)
    return list(distinct.values()), intake


def without_repeats(examples: list[Example]) -> list[Example]:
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
    digest = hashlib.sha256(f"{frame.shape[0]}x{frame.shape[1]}".encode() + frame.tobytes()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _look(frame: Frame) -> np.ndarray:
    pixels = resize([frame], 12, 12).ravel().astype(np.float32)
    return (pixels - pixels.mean()) / (pixels.std() + 1)
