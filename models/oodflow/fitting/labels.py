"""Noticing that a fit was given the root of a labelled data set, with its defects and masks."""

import re
from collections import Counter
from itertools import takewhile
from pathlib import PurePosixPath

_NORMAL = re.compile(r"(\d+[_. -])?(good|ok|okay|normal|nominal|pass(ed)?|(defect|anomaly)[_ -]?free|no[_ -]?defects?)")
_STRANGE = re.compile(
    r"(\d+[_. -])?(ng|nok|ko|not[_ -]?(ok|good)|bad|fail(ed)?|faulty|reject(s|ed)?|defect(s|ive)?|damaged|broken"
    r"|anomal(y|ies|ous)|abnormal|ood|outliers?|ground[_ -]?truth|gt|masks?)"
)
_TRAINING = re.compile(r"train(ing)?|fit")
_TESTING = re.compile(r"test(ing)?|val(id(ation)?)?")

Folder = tuple[str, ...]


def warning(folders: Counter[str]) -> str | None:
    """From the number of images in each folder. Only the folders below what all of them share are judged."""
    counts = {PurePosixPath(folder.replace("\\", "/")).parts: count for folder, count in folders.items()}
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*counts, strict=False))))

    def has(words: re.Pattern[str], folder: Folder) -> bool:
        return any(words.fullmatch(part.lower()) for part in folder[shared:])

    normal = [folder for folder in counts if has(_NORMAL, folder) and not has(_STRANGE, folder)]
    strange = [
        folder
        for folder in counts
        if has(_STRANGE, folder) or (normal and has(_TESTING, folder) and not has(_NORMAL, folder))
    ]
    if not strange or len(strange) == len(counts):
        return None
    meant = max(
        (folder for folder in counts if folder not in strange),
        key=lambda folder: (has(_TRAINING, folder), folder in normal, counts[folder]),
    )
    named = ", ".join(str(PurePosixPath(*folder[shared:])) for folder in sorted(strange)[:3])
    return (
        f"This looks like a labelled data set: {sum(map(counts.__getitem__, strange))} images lie in folders such as "
        f"{named}, and a fit takes every image as normal. Did you mean {PurePosixPath(*meant)}?"
    )
