"""The paper's schedule for the pixel autoencoder: Adam from 0.001, cut on plateaus, for up to 500 epochs."""

import time
from pathlib import Path

import torch
from torch import Tensor

from oodflow.encoders.autoencoder import Autoencoder
from parts import bench

KEPT_EPOCHS = (1, 2, 4, 8, 18, 32, 64, 125, 250, 375)
_MOST_EPOCHS = 500
_BATCH = 128


def train(folder: Path, training: Tensor, validation: Tensor, hours: float) -> list[Path]:
    """Images are N x 3 x 32 x 32. Resumes from `folder`, and gives the snapshots kept there, the last epoch included.

    Time is counted as the processor's, a thread, so that pausing the run or sharing the machine does not shorten it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = Autoencoder(3, 768).to(training.device, memory_format=torch.channels_last)
    model.mean.copy_(training.mean(0))
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.2, patience=20, min_lr=5e-5)
    parts = {"model": model, "optimiser": optimiser, "plateau": plateau}
    latest, epoch, seconds = folder / "latest.pt", 0, 0.0
    if latest.exists():
        saved = torch.load(latest, map_location=training.device)
        epoch, seconds = saved["epoch"], saved["seconds"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    while epoch < _MOST_EPOCHS and seconds < 3600 * hours:
        epoch, started = epoch + 1, time.thread_time()
        _epoch(model, optimiser, training, epoch)
        with torch.no_grad():
            error = float((model(validation)[1] - validation).square().mean())
        plateau.step(error)
        seconds += time.thread_time() - started
        figures = {"epoch": epoch, "seconds": seconds, "error": error}
        bench.say("autoencoder", figures)
        if epoch in KEPT_EPOCHS:
            torch.save(figures | {"model": model.state_dict()}, folder / f"{epoch}.pt")
        torch.save(figures | {name: part.state_dict() for name, part in parts.items()}, folder / "partial")
        (folder / "partial").replace(latest)
    return [*(folder / f"{kept}.pt" for kept in KEPT_EPOCHS if kept < epoch), latest]


def _epoch(model: Autoencoder, optimiser: torch.optim.Optimizer, images: Tensor, epoch: int) -> None:
    half_precision = images.is_cuda or torch.cpu._is_avx512_bf16_supported()
    for rows in torch.randperm(len(images), generator=torch.Generator().manual_seed(epoch)).split(_BATCH):
        batch = images[rows]
        with torch.autocast(images.device.type, torch.bfloat16, half_precision):
            rebuilt = model(batch)[1]
        optimiser.zero_grad()
        (rebuilt - batch).square().mean().backward()
        optimiser.step()
