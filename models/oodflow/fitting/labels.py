"""Noticing that a fit was given the root of a labelled data set, with its defects and masks."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import PurePosixPath

from oodflow.errors import InputError

_NORMAL = re.compile(r"(\d+[_. -])?(good|ok|okay|normal|nominal|pass(ed)?|(defect|anomaly)[_ -]?free|no[_ -]?defects?)")
_STRANGE = re.compile(
    r"(\d+[_. -])?(ng|nok|ko|not[_ -]?(ok|good)|bad|fail(ed)?|faulty|reject(s|ed)?|defect(s|ive)?|damaged|broken"
    r"|anomal(y|ies|ous)|abnormal|ood|outliers?|ground[_ -]?truth|gt|masks?)"
)
_TRAINING = re.compile(r"train(ing)?|fit")
_TESTING = re.compile(r"test(ing)?|val(id(ation)?)?")

Folder = tuple[str, ...]


def check(folders: Counter[str], named: Collection[str] = ()) -> list[str]:
    """Refuse the root of a labelled data set, given the number of images in each folder.

    A user who has `named` the folders of defects among the paths may mean it, and gets a warning instead.
    """
    strange, message = _suspicion(folders)
    if not strange:
        return []
    named_folders = {_parts(path) for path in named}
    shared = _shared_depth(map(_parts, folders))
    if all(any(folder[:depth] in named_folders for depth in range(shared + 1, len(folder) + 1)) for folder in strange):
        return [message]
    raise InputError(f"{message} If they are all normal, rename those folders, or give each as a path of its own")


def _suspicion(folders: Counter[str]) -> tuple[list[Folder], str]:
    """The folders that seem to hold defects or masks, and a message. Only the parts in which they differ are judged."""
    counts = Counter[Folder]()
    for name, count in folders.items():
        counts[_parts(name)] += count
    shared = _shared_depth(counts)

    def has(words: re.Pattern[str], folder: Folder) -> bool:
        return any(words.fullmatch(part.lower()) for part in folder[shared:])

    normal = [folder for folder in counts if has(_NORMAL, folder) and not has(_STRANGE, folder)]
    strange = [
        folder
        for folder in counts
        if has(_STRANGE, folder) or (normal and has(_TESTING, folder) and not has(_NORMAL, folder))
    ]
    if not strange or len(strange) == len(counts):
        return [], ""
    meant = max(
        (folder for folder in counts if folder not in strange),
        key=lambda folder: (has(_TRAINING, folder), folder in normal, counts[folder]),
    )
    named = ", ".join(str(PurePosixPath(*folder[shared:])) for folder in sorted(strange)[:3])
    return strange, (
        f"This looks like a labelled data set: {sum(map(counts.__getitem__, strange))} images lie in folders such as "
        f"{named}, and a fit takes every image as normal. Did you mean {PurePosixPath(*meant)}?"
    )


def _parts(folder: str) -> Folder:
    return PurePosixPath(folder.replace("\\", "/")).parts


def _shared_depth(folders: Iterable[Folder]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
