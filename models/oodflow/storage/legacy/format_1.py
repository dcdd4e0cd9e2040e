"""Format 1, which release 0.1.0 wrote, in the terms of format 2.

Such a detector looks at all of the overview. Each pretrained space searches by itself, for the one nearest patch, in
full, and its distances are not standardised. Its neighbours are not centred, and only the fifth counts.
"""

import re
from typing import Any

import numpy as np

from oodflow.signals import kinds

_MOVED = {
    "autoencoder": "encoder.autoencoder",
    "profile_density": "signals.profile.density",
    "neighbours": "signals.neighbours.known",
    "patches": "bank.patches",
}


def manifest(fields: dict[str, Any]) -> dict[str, Any]:
    searches = []
    for space in fields["spaces"]:
        settings = space["settings"]
        own = (key for key in fields["signals"] if kinds.space_of(key) == space["name"])
        settings |= {"centring": 0, "first_rank": 5, "signals": [kinds.kind_of(key).name for key in own]}
        if kinds.key_of(space["name"], kinds.PATCHES) in fields["signals"]:
            searches.append({"spaces": [space["name"]], "says": [1], "rim": 1, "most_cells": None})
            settings["bank"] = {"size": settings["patches"], "components": None, "nearest": 1, "relative": False}
    return fields | {"preset": None, "view": {}, "searches": searches}


def weights(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those of format 2 pass unchanged."""
    return {
        re.sub(r"^(\d+\.)(\w+)", lambda found: found[1] + _MOVED.get(found[2], found[2]), key): each
        for key, each in stored.items()
    }
