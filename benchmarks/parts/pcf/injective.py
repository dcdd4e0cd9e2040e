"""A flow onto a manifold of fewer dimensions than the data, trained as an injective PCF or as a plain one."""

from torch import Tensor, nn
from torch.nn import functional

from oodflow.flows.pcf.contours import Contours, probed_log_stretch
from oodflow.flows.pcf.flow import Flow
from oodflow.flows.whitening import standard_normal_log_density

GAMMA = 10.0
"""The weight of the reconstruction error."""


class InjectiveFlow(nn.Module):
    """f pads z with zeros and decodes it; g encodes and drops the padding."""

    def __init__(self, flow: Flow, latent_width: int) -> None:
        super().__init__()
        self.flow, self.latent_width = flow, latent_width

    def encode(self, points: Tensor) -> Tensor:
        return self.flow.encode(points)[0][:, : self.latent_width]

    def decode(self, latents: Tensor) -> Tensor:
        return self.flow.decode(functional.pad(latents, (0, len(self.flow.centre) - self.latent_width)))

    def contours(self, points: Tensor) -> Contours:
        """Through the points' projections onto the manifold."""
        return Contours.of_decoder(self.decode, self.encode(points))

    def pcf_loss(self, points: Tensor, gamma: float = GAMMA) -> Tensor:
        """On average it exceeds `plain_loss` by the mutual information, and it takes one column of J, not all."""
        rebuilt, log_stretch = probed_log_stretch(self.decode, latents := self.encode(points))
        return log_stretch - standard_normal_log_density(latents) + gamma * (points - rebuilt).square().sum(1)

    def plain_loss(self, points: Tensor, gamma: float = GAMMA) -> Tensor:
        """The exact negative log-likelihood on the manifold, plus the reconstruction error."""
        contours = self.contours(points)
        error = (points - self.decode(contours.latents)).square().sum(1)
        return contours.log_volume() - standard_normal_log_density(contours.latents) + gamma * error
