"""anomalib's detectors with their own defaults, from files to scores, in torch and in OpenVINO."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from torchvision.transforms.v2.functional import to_dtype, to_image

from parts.speed import backbone

Scoring = Callable[[list[Path]], object]
_TRAINING_BATCH = 8


@torch.no_grad()
def fit(module: torch.nn.Module, files: list[Path]) -> None:
    """What its `Engine.fit` does, without Lightning's start-up and validation."""
    module.model.train()
    for start in range(0, len(files), _TRAINING_BATCH):
        module.model(_prepared(module, files[start : start + _TRAINING_BATCH]))
    module.fit()
    module.eval()


def in_torch(module: torch.nn.Module, files: list[Path]) -> Scoring:
    def score(batch: list[Path]) -> None:
        module.model(_prepared(module, batch))

    return partial(backbone.in_batches, score, size=backbone.best_batch_size(score, files[:4]))


def in_openvino(module: torch.nn.Module, folder: Path) -> dict[str, Scoring]:
    """With all threads on one image, and with an image for each. OpenVINO takes bfloat16 where the processor has it."""
    sys.modules.setdefault("openvino_telemetry", None)
    from anomalib.deploy import OpenVINOInferencer

    threads, side = torch.get_num_threads(), module.pre_processor.transform(torch.zeros(3, 8, 8)).shape[-1]
    with chdir(folder), redirect_stdout(sys.stderr):
        path = module.to_openvino(folder, input_size=(side, side))
        together = OpenVINOInferencer(path, "CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True})
        alone = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        apart = [OpenVINOInferencer(path, "CPU", alone) for _ in range(threads)]

    def predict(inferencer: OpenVINOInferencer, files: list[Path]) -> list:
        return [inferencer.predict(_shrunk(file, side)).pred_score for file in files]

    def side_by_side(files: list[Path]) -> list:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(predict, apart, [files[index::threads] for index in range(threads)]))

    return {"openvino": partial(predict, together), "openvino side by side": side_by_side}


def _shrunk(file: Path, side: int) -> Image.Image:
    return Image.open(file).convert("RGB").resize((side, side), Image.Resampling.BILINEAR)


def _prepared(module: torch.nn.Module, files: list[Path]) -> torch.Tensor:
    images = (to_dtype(to_image(Image.open(file).convert("RGB")), scale=True) for file in files)
    return torch.stack([module.pre_processor.transform(image) for image in images])
