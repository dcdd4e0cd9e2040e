"""An invertible network from data x to standard normal latents z. Its loss alone makes it a PCF or a plain flow."""

from typing import cast

import torch
from torch import Tensor, nn

from oodflow.flows.pcf.coupling import Coupling
from oodflow.flows.whitening import standard_normal_log_density


class Flow(nn.Module):
    """Centre, turn, scale each axis, couple along the axes of several learned frames, and turn again.

    The scaling is a part of the flow, so Jacobians and stretches belong to the data's own coordinates. A new flow only
    centres and scales.
    """

    centre: Tensor
    first_frames: Tensor

    def __init__(self, width: int, layers: int = 8, hidden: int = 32, bins: int = 8) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(Coupling(width, hidden, bins) for _ in range(layers))
        self.log_deviations = nn.Parameter(torch.zeros(width))
        self.turns = nn.Parameter(torch.zeros(layers + 2, width, width))
        unturned, random = torch.eye(width)[None], torch.linalg.qr(torch.randn(layers, width, width)).Q
        self.register_buffer("first_frames", torch.cat([unturned, random, unturned]))
        self.register_buffer("centre", torch.zeros(width))

    @torch.no_grad()
    def start_at(self, centre: Tensor, deviations: Tensor) -> None:
        """Splines act on [-5, 5] only. `deviations` is one number, or one for each axis if the axes are principal."""
        self.centre.copy_(centre)
        self.log_deviations.copy_(deviations.log())

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """N x width points to z = g(x), and log |det G|."""
        return self._encode(points, None)[:2]

    def linearise(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The same, and G = dg/dx, N x width x width."""
        axes = torch.eye(points.shape[1]).to(points)[:, None].expand(-1, len(points), -1)
        latents, log_determinant, (tangents,) = self._encode(points, axes)
        return latents, log_determinant, tangents.permute(1, 2, 0)

    def decode(self, latents: Tensor) -> Tensor:
        """x = f(z)."""
        points, maps = latents, self._linear_maps(inverse=True)
        for coupling, matrix in zip(self.couplings[::-1], maps[:0:-1], strict=True):
            points = cast(Coupling, coupling).inverse(points @ matrix)
        return points @ maps[0] + self.centre

    def log_density(self, points: Tensor) -> Tensor:
        latents, log_determinant = self.encode(points)
        return standard_normal_log_density(latents) + log_determinant

    def _encode(self, points: Tensor, tangents: Tensor | None) -> tuple[Tensor, Tensor, list[Tensor]]:
        points, carried = points - self.centre, [] if tangents is None else [tangents]
        total, (*maps, last) = -self.log_deviations.sum().expand(len(points)), self._linear_maps()
        for coupling, matrix in zip(self.couplings, maps, strict=True):
            points, log_determinant, *carried = coupling(points @ matrix, *(each @ matrix for each in carried))
            total = total + log_determinant
        return points @ last, total, [each @ last for each in carried]

    def _linear_maps(self, inverse: bool = False) -> list[Tensor]:
        """What comes before each coupling, and after the last. The Cayley transform keeps the frames orthogonal."""
        skew, identity = (self.turns - self.turns.mT) / 4, self.first_frames[0]
        frames = self.first_frames @ torch.linalg.solve(identity - skew, identity + skew)
        changes, deviations = frames[1:-1].mT @ frames[2:], self.log_deviations.exp()
        if inverse:
            return [(frames[0] * deviations @ frames[1]).T, *changes.mT]
        return [frames[0] / deviations @ frames[1], *changes]
