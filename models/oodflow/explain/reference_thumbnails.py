"""Small pictures of a fit's images, to set beside a new one. They have no part in any score. Needs no torch."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from oodflow.explain.thumbnails import data_url, preview
from oodflow.inputs.frames import OVERVIEW_SIDE, Frame, stretched
from oodflow.scoring.feedback import Descriptors

MOST_NORMAL = 256
_LOOK_SIDE = 12
_LOOKS = "looks"

Named = list[tuple[str, Frame]]
Pictures = list[tuple[str, str]]
"""Each one's name, and a `data:` URL."""


@dataclass(frozen=True)
class ReferenceThumbnails:
    normal: Pictures = field(default_factory=list)
    strangest: Pictures = field(default_factory=list)
    likenesses: Descriptors = field(default_factory=dict)
    """A row for each normal picture: its coarse colours, and the features of each pretrained space."""

    @classmethod
    def of(cls, normal: Named, descriptors: Descriptors, strangest: Named) -> Self:
        likenesses = _likenesses([frame for _, frame in normal], descriptors)
        pictures = ([(name, _url(frame)) for name, frame in each] for each in (normal, strangest))
        return cls(next(pictures), next(pictures), {key: rows.astype(np.float16) for key, rows in likenesses.items()})

    def __bool__(self) -> bool:
        return bool(self.normal)

    def most_similar(self, frames: list[Frame], descriptors: Descriptors) -> Pictures:
        """Features match the subject, and colours the pose. Each has an equal weight."""
        totals = np.zeros((len(frames), len(self.normal)))
        own = _likenesses(frames, descriptors)
        for key, normal in self.likenesses.items():
            distances = np.stack([np.linalg.norm(normal - row, axis=1) for row in own[key]])
            totals += distances / (distances.std(1, keepdims=True) + 1e-9)
        return [self.normal[row] for row in totals.argmin(1)]

    def arrays(self) -> dict[str, np.ndarray]:
        pictures = np.frombuffer(json.dumps([self.normal, self.strangest]).encode(), np.uint8)
        return self.likenesses | {"pictures": pictures} if self else {}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """Empty if they are missing or damaged."""
        with suppress(KeyError, ValueError):
            normal, strangest = (
                [(name, url) for name, url in each] for each in json.loads(arrays["pictures"].tobytes())
            )
            return cls(normal, strangest, {key: each for key, each in arrays.items() if key != "pictures"})
        return cls()


def _likenesses(frames: list[Frame], descriptors: Descriptors) -> Descriptors:
    looks = stretched(frames, _LOOK_SIDE, _LOOK_SIDE).reshape(len(frames), -1).astype(np.float32)
    return {_LOOKS: looks} | {key: rows for key, rows in descriptors.items() if key.endswith("/embedding")}


def _url(frame: Frame) -> str:
    return data_url(preview(frame, OVERVIEW_SIDE), "jpeg")
