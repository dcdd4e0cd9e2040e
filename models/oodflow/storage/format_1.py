"""The reader of format 1, which release 0.1.0 wrote. It says the same detector in today's terms, and passes any other.

Such a detector looks at all of the overview. Each pretrained space searches by itself, for the one nearest patch, in
full, and its distances are not standardised. Its neighbours are not centred, and only the fifth counts.
"""

import re
from typing import Any

import numpy as np

from oodflow.signals import kinds
from oodflow.storage.manifest import Manifest

_MOVED = {
    "autoencoder": "encoder.autoencoder",
    "profile_density": "signals.profile.density",
    "neighbours": "signals.neighbours.known",
    "patches": "bank.patches",
}


def manifest(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["format_version"] != 1:
        return fields
    searches = []
    for space in fields["spaces"]:
        settings = space["settings"]
        own = (key for key in fields["signals"] if kinds.space_of(key) == space["name"])
        settings |= {"centring": 0, "first_rank": 5}
        settings["signals"] = [kinds.kind_of(key).name for key in own]
        if kinds.key_of(space["name"], kinds.PATCHES) in fields["signals"]:
            searches.append({"spaces": [space["name"]], "says": [1], "rim": 1, "most_cells": None})
            sizes = {"size": settings["patches"], "width": settings["features"], "components": None, "nearest": 1}
            settings["bank"] = sizes | {"half": False, "relative": False, "precision": settings["precision"]}
    return fields | {"preset": None, "view": {}, "searches": searches}


def weights(manifest: Manifest, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if manifest.format_version != 1:
        return stored
    moved = {
        re.sub(r"(?<=\.)\w+", lambda part: _MOVED.get(part[0], part[0]), key, count=1): each
        for key, each in stored.items()
    }
    for number, space in enumerate(manifest.spaces):
        if bank := space.settings.get("bank"):
            moved[f"{number}.bank.folds"] = np.zeros(bank["size"], np.int8)
            moved[f"{number}.bank.axes"] = np.zeros((bank["width"], 0), np.float32)
            moved[f"{number}.bank.usual"] = np.array([0, 1], np.float32)
        else:  # the paper recipe stored these, and used neither
            for unused in (_MOVED["neighbours"], _MOVED["patches"]):
                moved.pop(f"{number}.{unused}", None)
    return moved
