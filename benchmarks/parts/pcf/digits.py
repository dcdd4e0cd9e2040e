"""An injective PCF and a plain injective flow, with 10 latents, on MNIST's 64 widest principal directions."""

import argparse
import time

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from oodflow.explain.image_grid import contact_sheet
from oodflow.flows.pcf import training
from oodflow.flows.pcf.flow import Flow
from oodflow.runtimes.training import Stage
from oodflow.scoring.spaces import to_pixels
from parts import bench
from parts.pcf.injective import InjectiveFlow

_DIRECTIONS, _LATENTS = 64, 10
_LOSSES = {"pcf": InjectiveFlow.pcf_loss, "plain": InjectiveFlow.plain_loss}
_BATCH = 128
_WALKED_DIGITS, _WALK_STEPS = 4, 9


def run(arguments: argparse.Namespace) -> dict:
    seen, fresh = (
        np.stack(bench.frames(arguments.data / f"mnist_{part}.npz", count))[..., 0].reshape(-1, 784) / np.float32(255)
        for part, count in (("train", 2000 if arguments.quick else None), ("test", 1000))
    )
    pca = PCA(_DIRECTIONS, svd_solver="covariance_eigh").fit(seen)
    points, tested = (torch.tensor(pca.transform(each)) for each in (seen, fresh))
    schedule = training.Schedule(30 if arguments.quick else 2500, _BATCH)
    models, figures, rows = {}, {}, []
    for kind, loss in _LOSSES.items():
        torch.manual_seed(0)
        models[kind] = model = InjectiveFlow(Flow(_DIRECTIONS, layers=6, hidden=128, bins=0), _LATENTS)
        model.flow.start_at(points.mean(0), points.std(0))
        training.train(model, lambda model, batch, _, loss=loss: loss(model, batch), points, schedule, Stage())
        with torch.no_grad():
            contours = model.contours(tested)
            rebuilt = pca.inverse_transform(model.decode(contours.latents).numpy())
            figures[kind] = {
                "squared_error": np.square(rebuilt - fresh).sum(1).mean(),
                "pmi": float(contours.mutual_information().mean()),
                "log_p": float((contours.log_densities().sum(1) + contours.mutual_information()).mean()),
            }
            rows.append(_walks(model, tested[:_WALKED_DIGITS]))
        bench.say(kind, figures[kind])
    pictures = torch.tensor(pca.inverse_transform(torch.cat(rows).flatten(0, -2).numpy())).view(-1, 1, 28, 28)
    contact_sheet(to_pixels(pictures).numpy(), 2 * _WALK_STEPS).save(arguments.pictures / "digits.png")
    for kind, seconds in _seconds_a_step(models, points[:_BATCH]).items():
        figures[kind]["seconds_a_step"] = seconds
    linear = tested[:, :_LATENTS].numpy() @ pca.components_[:_LATENTS] + pca.mean_
    return figures | {"pca_squared_error": np.square(linear - fresh).sum(1).mean()}


def _walks(model: InjectiveFlow, points: Tensor) -> Tensor:
    """Along the largest contour through each point and along the fifth: N x 2 x steps x D."""
    contours = model.contours(points)
    chosen = contours.stretches().argsort(descending=True)[:, [0, 4]]
    axes = torch.eye(_LATENTS)[chosen][:, :, None]
    latents = contours.latents[:, None, None] + axes * torch.linspace(-2, 2, _WALK_STEPS)[:, None]
    return model.decode(latents.flatten(0, 2)).unflatten(0, latents.shape[:3])


def _seconds_a_step(models: dict[str, InjectiveFlow], batch: Tensor) -> dict[str, float]:
    """Of the loss and its gradient, taken in turns."""
    seconds = {kind: [] for kind in models}
    for _ in range(20):
        for kind, model in models.items():
            started = time.perf_counter()
            _LOSSES[kind](model, batch).mean().backward()
            seconds[kind].append(time.perf_counter() - started)
    return {kind: float(np.median(each)) for kind, each in seconds.items()}
