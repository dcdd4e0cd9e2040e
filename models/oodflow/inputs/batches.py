"""Decoding a stream of images in batches, with large files shared among threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from oodflow.errors import InputError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import Picture, decode
from oodflow.inputs.frames import Frame
from oodflow.inputs.limits import MEGABYTE, ImageLimits
from oodflow.inputs.view import View
from oodflow.progress import Progress

Outcome = Frame | InputError


class Label(NamedTuple):
    name: str
    time: float | None


Batch = list[tuple[Label, Outcome]]
_Begun = tuple[Label, Outcome | Future[Outcome]]

_LARGE_FILE = 32 * 1024
"""A smaller file is mostly Python's work, which threads only slow."""
_MOST_THREADS = 8
_BYTES_A_THREAD, _BYTES_AHEAD = 6 * MEGABYTE, 128 * MEGABYTE
"""Of files that wait for a thread. A short queue reuses its memory, which is faster than touching more."""


def decoded(data: Data, view: View, size: int, threads: int, read_ahead: bool, progress: Progress) -> Iterator[Batch]:
    """In input order. With `read_ahead`, the next batch is decoded while the caller works on this one."""
    threads = min(threads, _MOST_THREADS)
    pool, held = ThreadPoolExecutor(threads), deque[list[_Begun]]()
    try:
        begun = _begin(data, view, pool, threads, _BYTES_AHEAD if read_ahead else threads * _BYTES_A_THREAD, progress)
        while batch := list(islice(begun, size)):
            held.append(batch)
            if len(held) > read_ahead:
                yield _finish(held.popleft(), progress)
        yield from (_finish(batch, progress) for batch in held)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _begin(
    data: Data, view: View, pool: ThreadPoolExecutor, threads: int, most_bytes: int, progress: Progress
) -> Iterator[_Begun]:
    waiting, waiting_bytes = deque[tuple[Future[Outcome], int]](), 0
    for count, item in enumerate(data.for_view(view), 1):
        progress("decode", count, 0)
        label = Label(item.name, item.time)
        try:
            picture = item.read()
        except InputError as error:
            yield label, error
            continue
        # Only bytes can wait: a caller may fill the same array or image again for the next item.
        if not isinstance(picture, bytes) or len(picture) < _LARGE_FILE:
            yield label, outcome_of(picture, data.limits, view)
            continue
        while len(waiting) > threads and waiting_bytes > most_bytes:
            oldest, file_size = waiting.popleft()
            oldest.result()
            waiting_bytes -= file_size
        waiting.append((pool.submit(outcome_of, picture, data.limits, view), len(picture)))
        waiting_bytes += len(picture)
        yield label, waiting[-1][0]


def _finish(begun: list[_Begun], progress: Progress) -> Batch:
    batch: Batch = []
    for label, outcome in begun:
        if isinstance(outcome, Future):
            outcome = outcome.result()
            progress("decode", len(batch), 0)
        batch.append((label, outcome))
    return batch


def outcome_of(picture: Picture, limits: ImageLimits, view: View) -> Outcome:
    try:
        return decode(picture, limits, view)
    except InputError as error:
        return type(error)(str(error))  # the original's traceback holds the file and the half-made image
