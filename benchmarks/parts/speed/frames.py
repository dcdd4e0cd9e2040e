"""1080p JPEGs through the whole service, beside transformers' processor and model with nothing around them."""

import argparse
from functools import partial
from pathlib import Path

import transformers
from PIL import Image

from oodflow.encoders.backbone import DINOV2_SMALL
from oodflow.runtimes.devices import choose_device
from parts import servers
from parts.speed import backbone, load, photographs
from parts.speed.timing import seconds

_KINDS = {"default": 1, "int8": 2, "fast-int8": 4, "pixel-ae": 8}
"""How many times a round each is sent the files."""
_CAMERAS = (1, 8)
_KEYS = {"frames": "default", "camera": "fast-int8"}


def run(arguments: argparse.Namespace) -> dict:
    device, files = choose_device(arguments.device), photographs.fresh(arguments.cache, photographs.FULL_HD)
    names = {kind: photographs.detector(arguments, photographs.FULL_HD, kind).name for kind in _KINDS}
    model, processor = backbone.plain_model(device), transformers.AutoImageProcessor.from_pretrained(DINOV2_SMALL)

    def embed(paths: list[Path]) -> None:
        model(**processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt").to(device))

    rival = partial(backbone.in_batches, embed, files, backbone.best_batch_size(embed, files[:16]))
    images, rounds = [file.read_bytes() for file in files], 1 if arguments.quick else 3
    loads, their_seconds = {(kind, cameras): load.NO_LOAD for kind in _KINDS for cameras in _CAMERAS}, 0.0
    with servers.cluster(arguments, *names.values()) as cluster:
        port = cluster.serve().wait().port
        for name in names.values():
            load.score(port, name, images, _CAMERAS[-1], len(images))
        for _ in range(rounds):
            for kind, cameras in loads:
                loads[kind, cameras] += load.score(port, names[kind], images, cameras, _KINDS[kind] * len(images))
            their_seconds += seconds(rival)
    their_rate = rounds * len(files) / their_seconds
    return {
        "ratios": {key: loads[kind, _CAMERAS[-1]].rate / their_rate for key, kind in _KEYS.items()},
        "transformers_a_second": their_rate,
        "kilobytes_a_file": sum(map(len, images)) / len(images) / 1024,
        **{f"{kind}, {cameras} at a time": found.figures() for (kind, cameras), found in loads.items()},
    }
