"""Contours, the curves along which one latent varies: their densities, and how far they are from orthogonal.

With x = f(z) and z = g(x), J = df/dz has columns J_k, and G = dg/dx has rows G_k.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.func import jvp, vmap
from torch.nn import functional

from oodflow.flows.pcf.flow import Flow

NOISE_MULTIPLE = 4
"""A contour is negligible unless it stretches this many times the noise that the flow was trained with."""


@dataclass(frozen=True)
class Contours:
    """The d contours through each of N points."""

    latents: Tensor
    jacobians: Tensor
    """J, N x D x d."""

    @classmethod
    @torch.no_grad()
    def through(cls, flow: Flow, points: Tensor) -> Self:
        latents, _, inverse_jacobians = flow.linearise(points)
        return cls(latents.double(), torch.linalg.inv_ex(inverse_jacobians.double()).inverse)

    @classmethod
    def of_decoder(cls, decode: Callable[[Tensor], Tensor], latents: Tensor) -> Self:
        axes = torch.eye(latents.shape[1]).to(latents)[:, None].expand(-1, len(latents), -1)
        return cls(latents, vmap(lambda axis: jvp(decode, (latents,), (axis,))[1], out_dims=2)(axes))

    def stretches(self) -> Tensor:
        """|J_k|, N x d."""
        return self.jacobians.norm(dim=1)

    def log_densities(self) -> Tensor:
        """log p(z_k) - log |J_k|, N x d."""
        return -0.5 * (self.latents.square() + math.log(2 * math.pi)) - self.stretches().log()

    def log_volume(self) -> Tensor:
        """1/2 log det(J'J)."""
        return (self.jacobians.mT @ self.jacobians).logdet() / 2

    def mutual_information(self) -> Tensor:
        """I = sum log |J_k| - 1/2 log det(J'J). By Hadamard's inequality it is positive unless they are orthogonal."""
        return self.stretches().log().sum(1) - self.log_volume()

    def rank(self, noise: float) -> Tensor:
        """The dimension of the data's manifold at each point."""
        return self._counted(noise).sum(1)

    def manifold_log_density(self, noise: float) -> Tensor:
        """For each unit of length on a curve, of area on a surface, and so on. It needs orthogonal contours."""
        return (self.log_densities() * self._counted(noise)).sum(1)

    def _counted(self, noise: float) -> Tensor:
        return self.stretches() > NOISE_MULTIPLE * noise


def exact_twin(flow: Flow, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """z, log |det G|, and the twin of I from the inverse: log |det G| - sum log |G_k|, which is never positive."""
    latents, log_determinant, rows = flow.linearise(points)
    return latents, log_determinant, log_determinant - rows.norm(dim=2).log().sum(1)


def probed_twin(flow: Flow, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same, with the twin estimated without bias from one row of G, drawn for each point."""
    latents, log_determinant = flow.encode(points := points.detach().requires_grad_())
    (row,) = torch.autograd.grad(latents, points, _random_axes(latents), create_graph=True)
    return latents, log_determinant, log_determinant - points.shape[1] * row.norm(dim=1).log()


def probed_log_stretch(decode: Callable[[Tensor], Tensor], latents: Tensor) -> tuple[Tensor, Tensor]:
    """f(z), and sum log |J_k| estimated without bias from one column. Less the log-volume, that estimates I."""
    points, column = jvp(decode, (latents,), (_random_axes(latents),))[:2]
    return points, latents.shape[1] * column.norm(dim=1).log()


def walks(decode: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
    """The contours through the d latents `start`, from -2.5 to 2.5 deviations, the longest first: d x steps x D."""
    on_axis = torch.eye(len(start), dtype=torch.bool, device=start.device)[:, None]
    latents = torch.where(on_axis, torch.linspace(-2.5, 2.5, steps).to(start)[:, None], start)
    points = decode(latents.flatten(0, 1)).unflatten(0, latents.shape[:2])
    return points[points.diff(dim=1).norm(dim=2).sum(1).argsort(descending=True)]


def _random_axes(latents: Tensor) -> Tensor:
    return functional.one_hot(torch.randint(latents.shape[1], latents.shape[:1]), latents.shape[1]).to(latents)
