"""Format 2, which release 0.2.0 wrote, in today's terms. Needs no torch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oodflow import space_names
from oodflow.signals import kinds
from oodflow.storage.legacy import PREFIX

if TYPE_CHECKING:
    from oodflow.storage.manifest import Manifest

_Fields = dict[str, Any]
_Arrays = dict[str, np.ndarray]
_BACKBONES = (space_names.DINOV2, space_names.HUB, space_names.TIMM, space_names.EFFICIENTNET)
_TAUGHT_FOLD = 5
_MOST_CELLS_OF_A_SQUARE = 200


def manifest(fields: _Fields) -> _Fields:
    masked = bool(fields["view"].get("mask"))
    spaces = fields["spaces"]
    scorers = [part for space in spaces for part in _signals(space, masked)]
    scorers += [_search(search, spaces) for search in fields["searches"]]
    mapping = fields["searches"][0]["spaces"] if fields["searches"] else [space_names.PIXEL_AE]
    fusion = {
        "laws": fields["signals"],
        "weights": fields["weights"],
        "heat_scale": next((space["heat_scale"] for space in spaces if space["name"] in mapping), 1),
    }
    return fields | {
        "spaces": [space | _encoder(space, masked) for space in spaces],
        "scorers": scorers,
        "fusion": {"type": f"{PREFIX}surprises", "settings": fusion},
    }


def weights(converted: "Manifest", stored: _Arrays) -> _Arrays:
    found = {key: each for key, each in stored.items() if key.startswith("files.")}
    found |= {_renamed(key): each for key, each in stored.items() if key.startswith("album.")}
    found |= _feedback(_under("lessons.", stored))
    found["fusion.heat_scales"] = np.array([converted.fusion.settings["heat_scale"]], np.float32)
    for number in range(len(converted.spaces)):
        found |= _prefixed(f"encoders.{number}.", _under(f"{number}.encoder.", stored))
    for number, part in enumerate(converted.scorers):
        owners = [converted.space_names.index(space) for space in part.settings["spaces"]]
        own = _signal_weights(part.type.removeprefix(PREFIX), [_under(f"{owner}.", stored) for owner in owners])
        found |= _prefixed(f"signals.{number}.", own)
    return found


def _encoder(space: _Fields, masked: bool) -> _Fields:
    kind = space_names.parse(space["name"])[0]
    old = space["settings"]
    new = {
        key: old[key] for key in ("source", "revision", "weights_sha256", "precision", "usual_picture") if key in old
    }
    new["shape"] = _shape(old)
    if kind == space_names.PIXEL_AE:
        new |= {"channels": old["channels"], "measured_size": (old["height"], old["width"])}
    elif kind == space_names.RESNET18:
        new |= {"layers": (2, 3) if old["detailed"] else None, "masked": masked}
    elif kind == space_names.ONNX:
        new |= {"input": old["input"], "sha256": old["sha256"]}
    elif kind in _BACKBONES:
        new |= {"preprocessing": old.get("input"), "patches": "bank" in old, "masked": masked}
        if "blocks" in old:
            blocks = [[block] for block in old["blocks"]]
            new["detail"] = {"side": old["side"], "patch": old["patch"], "blocks": blocks, "embedding": "class"}
        if not old.get("input") or (old.get("precision") == "int8" and "runtime" not in old):
            kind = PREFIX + ("classifier" if kind == space_names.EFFICIENTNET else "backbone")
    return {"type": kind, "settings": new}


def _shape(old: _Fields) -> list[int]:
    return list(old.get("shape") or [old["features"]])


def _signals(space: _Fields, masked: bool) -> list[_Fields]:
    old = space["settings"]
    parts = []
    for name in old["signals"]:
        settings: _Fields = {"spaces": [space["name"]]}
        if name == "patches":
            continue
        if name == "likelihood":
            settings |= {"shape": _shape(old), "flow": _flow(old, old.get("hidden"))}
        elif name == "profile":
            settings |= {"code_width": old["features"], "flow": _flow(old, old["profile_hidden"])}
        elif name == "neighbours":
            settings |= {"centring": old["centring"], "ranks": (old["first_rank"], 5)}
        elif name != "count":
            settings |= {"size": (old["height"], old["width"]), "masked": masked}
        parts.append({"type": name, "settings": settings})
    return parts


def _flow(old: _Fields, hidden: int | None) -> _Fields:
    if "paper" in old:
        return {"kind": "paper", "hyperparameters": old["paper"]}
    return {"kind": "pcf", **old["pcf"]} if "pcf" in old else {"kind": "cfm", "hidden": hidden}


def _search(search: _Fields, spaces: list[_Fields]) -> _Fields:
    banks = [space["settings"]["bank"] for space in spaces if space["name"] in search["spaces"]]
    settings = {
        "spaces": search["spaces"],
        "banks": [{key: bank[key] for key in ("size", "components", "nearest")} for bank in banks],
        "weights": search["says"],
        "own_level": 0.5 if banks[0]["relative"] else 0.0,
        "squared": not banks[0]["relative"],
        "rim": search["rim"],
        "most_cells": search["most_cells"] or _MOST_CELLS_OF_A_SQUARE,
    }
    return {"type": f"{PREFIX}patches", "settings": settings}


def _signal_weights(name: str, spaces: list[_Arrays]) -> _Arrays:
    if name == "patches":
        usual = [space.get("bank.usual", np.array([0, 1], np.float32)) for space in spaces]
        found = {"usual": np.stack(usual)}
        for number, space in enumerate(spaces):
            found |= _prefixed(f"banks.{number}.", _bank(_under("bank.", space)))
        return found
    (space,) = spaces
    if name == "likelihood":
        return _prefixed("density.", _under("density.", space))
    own = _under(f"signals.{name}.", space)
    if name == "profile":
        own |= _prefixed("whitening.", _under("density.whitening.", space))
    return own


def _bank(old: _Arrays) -> _Arrays:
    patches = old["patches"]
    taught = old.get("folds", np.zeros(len(patches))) == _TAUGHT_FOLD
    return {
        "patches": patches[~taught],
        "groups": np.zeros((~taught).sum(), np.int64),
        "taught": patches[taught],
        "taught_owners": np.zeros(taught.sum(), np.int64),
        "axes": old.get("axes", np.zeros((patches.shape[1], 0), np.float32)),
    }


def _feedback(old: _Arrays) -> _Arrays:
    """Its fine images have no hashes, so a newer answer cannot take them back."""
    found = {}
    for name, each in old.items():
        group, _, key = name.partition("|")
        images, _, part = group.partition(" ")
        found[f"feedback.{images}|{'values' if part == 'values' else 'descriptors'}|{_renamed(key)}"] = each
        if images == "fine":
            found |= {f"feedback.fine|labels|{label}": np.zeros(len(each), np.int64) for label in ("hash", "kind")}
    return found


def _renamed(key: str) -> str:
    return kinds.key_of(kinds.space_of(key), "embedding") if key.endswith("/whole") else key


def _under(prefix: str, arrays: _Arrays) -> _Arrays:
    return {key.removeprefix(prefix): each for key, each in arrays.items() if key.startswith(prefix)}


def _prefixed(prefix: str, arrays: _Arrays) -> _Arrays:
    return {prefix + key: each for key, each in arrays.items()}
