"""CIFAR-10 with 1% strangers and 2% near-copies, under names that give nothing away."""

import argparse
import io
import tempfile
import time
from collections import Counter
from itertools import combinations, cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from oodflow.auditing.findings import audit
from oodflow.inputs.data import Data
from oodflow.progress import silent
from parts import bench
from support.pictures import encoded, noisy

_STRANGERS = ("svhn_test", "mnist_test", "dtd_test")
_CHANGES = {
    "jpeg 70": lambda image: Image.open(io.BytesIO(encoded(image, "JPEG", quality=70))),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "mirrored": ImageOps.mirror,
    "enlarged": lambda image: image.resize((48, 48)),
    "noisy": lambda image: Image.fromarray(noisy(np.asarray(image), 4)),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(0.5)),
    "cropped": lambda image: image.crop((2, 2, 30, 30)).resize((32, 32)),
    "shifted": lambda image: image.crop((2, 0, 32, 30)),
}


def plant(data: Path, folder: Path, count: int) -> tuple[dict[str, str], dict[frozenset[str], str]]:
    """The kind of each stranger, and of each pair of copies."""
    random = np.random.default_rng(1)
    paths = (str(folder / f"{number:05}.png") for number in random.permutation(count))

    def saved(image: Image.Image) -> str:
        image.save(path := next(paths))
        return path

    normal = list(map(Image.fromarray, np.load(data / "cifar10_train.npz")["images"][-count * 97 // 100 :]))
    names, others = list(map(saved, normal)), {kind: bench.frames(data / f"{kind}.npz", 700) for kind in _STRANGERS}
    strangers = {
        saved(Image.fromarray(others[kind][row]).resize((32, 32))): kind
        for row, kind in zip(random.choice(700, count // 100, replace=False), cycle(_STRANGERS), strict=False)
    }
    copied = zip(random.choice(len(normal), count // 50, replace=False), cycle(_CHANGES), strict=False)
    return strangers, {frozenset((names[row], saved(_CHANGES[kind](normal[row])))): kind for row, kind in copied}


def run(arguments: argparse.Namespace) -> dict:
    from cleanvision import Imagelab

    with tempfile.TemporaryDirectory() as folder:
        strangers, copies = plant(arguments.data, Path(folder), 200 if arguments.quick else 2000)
        started = time.perf_counter()
        ours = audit(Data(folder), None, arguments.device, silent).findings
        seconds, first = time.perf_counter() - started, [each.filename for each in ours.outliers[: 2 * len(strangers)]]
        figures = {"oodflow": _figures(first, [group.files for group in ours.copies], strangers, copies, seconds)}
        for hash_type, hash_size in (
            ("phash", 8),
            ("phash", 6),
            ("phash", 4),
            ("whash", 8),
            ("ahash", 8),
            ("dhash", 6),
        ):
            started, lab = time.perf_counter(), Imagelab(data_path=folder, verbose=False)
            kinds = {kind: {} for kind in lab.list_default_issue_types()}
            lab.find_issues(kinds | {"near_duplicates": {"hash_type": hash_type, "hash_size": hash_size}}, 1, False)
            groups = lab.info["near_duplicates"]["sets"] + lab.info["exact_duplicates"]["sets"]
            # It has no score for strangeness, so its worst score for quality stands in.
            quality = lab.issues.filter(regex="^(?!odd_size|near_|exact_).*_score$").rank().min(axis=1)
            first, seconds = list(quality.nsmallest(len(first)).index), time.perf_counter() - started
            figures[f"cleanvision, {hash_type} {hash_size}"] = _figures(first, groups, strangers, copies, seconds)
    return figures


def _figures(first: list[str], groups: list[list[str]], strangers: dict, copies: dict, seconds: float) -> dict:
    pairs = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    return {
        "strangers_found": len(strangers.keys() & first),
        "strangers_missed": Counter(kind for name, kind in strangers.items() if name not in first),
        "copies_found": len(pairs & copies.keys()),
        "copies_missed": Counter(kind for pair, kind in copies.items() if pair not in pairs),
        "other_pairs": len(pairs - copies.keys()),
        "seconds": seconds,
    }
