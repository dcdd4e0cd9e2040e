"""What an audit finds, by the names of the files."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel, Field

from oodflow.auditing import crops, outliers
from oodflow.auditing.survey import Picture, Survey, Unreadable
from oodflow.errors import InputError
from oodflow.fitting import duplicates
from oodflow.inputs.data import Data
from oodflow.inputs.frames import Frame
from oodflow.progress import Progress
from oodflow.runtimes.devices import choose_device, naming_memory

_LEAST_LISTED = 50
_LISTED_SHARE = 0.05


class Copies(BaseModel):
    files: list[str]
    exact: bool = Field(description="Whether they decode to the same picture.")


class Outlier(BaseModel):
    filename: str
    score: float
    reason: str


class Findings(BaseModel):
    images: int
    copies: list[Copies]
    outliers: list[Outlier] = Field(description="The strangest first. In a clean set, they are merely the rarest.")
    leaks: list[tuple[str, str]]
    unreadable: list[Unreadable]


@dataclass
class Audit:
    findings: Findings
    frames: dict[str, Frame]
    """A small picture of each file."""


@naming_memory()
@torch.no_grad()
def audit(data: Data, against: Data | None, device: str, progress: Progress) -> Audit:
    survey = Survey(choose_device(device))
    count = survey.add(data, True, progress)
    if not count:
        raise _nothing_in("the data", survey.unreadable)
    if against is not None and not survey.add(against, False, progress):
        raise _nothing_in("the set that it is held against", survey.unreadable)
    pictures = survey.pictures
    table = survey.table
    progress("comparing", 0, 0)
    scenes = _scenes([picture.frame for picture in pictures], table["embedding"])
    groups = [[pictures[row] for row in rows] for rows in scenes]
    # One picture stands for its scene, or a copy would vouch for its twin.
    our_rows = ([row for row in rows if pictures[row].ours] for rows in scenes)
    judged = [rows[0] for rows in our_rows if rows]
    listed = max(_LEAST_LISTED, round(_LISTED_SHARE * len(judged)))
    own = {name: column[judged] for name, column in table.items()}
    strangest = outliers.strangest(own, listed) if len(judged) >= outliers.LEAST_PICTURES else []
    findings = Findings(
        images=count,
        copies=[found for group in groups for found in _copies(group)],
        outliers=[
            Outlier(filename=pictures[judged[row]].ours[0], score=score, reason=why) for row, score, why in strangest
        ],
        leaks=[leak for group in groups for leak in _leaks(group)],
        unreadable=survey.unreadable,
    )
    return Audit(findings, {name: each.frame for each in pictures for name in (*each.ours, *each.theirs)})


def _scenes(frames: list[Frame], features: torch.Tensor) -> list[list[int]]:
    scene_of = np.zeros(len(frames), int)
    for rows in duplicates.scenes(frames):
        scene_of[rows] = rows[0]
    return duplicates.linked(len(frames), [*enumerate(scene_of.tolist()), *crops.pairs(frames, features, scene_of)])


def _copies(scene: list[Picture]) -> list[Copies]:
    own = [picture.ours for picture in scene if picture.ours]
    exact = [Copies(files=names, exact=True) for names in own if len(names) > 1]
    return exact + ([Copies(files=[name for names in own for name in names], exact=False)] if len(own) > 1 else [])


def _leaks(scene: list[Picture]) -> list[tuple[str, str]]:
    """Every file on either side is named. A thousand blank pictures in each set must not make a million pairs."""
    ours, theirs = ([name for picture in scene for name in getattr(picture, side)] for side in ("ours", "theirs"))
    if not (ours and theirs):
        return []
    return [(name, theirs[0]) for name in ours] + [(ours[0], name) for name in theirs[1:]]


def _nothing_in(what: str, unreadable: list[Unreadable]) -> InputError:
    cause = f" ({unreadable[-1].filename}: {unreadable[-1].error})" if unreadable else ""
    return InputError(f"there is no readable image in {what}{cause}")
