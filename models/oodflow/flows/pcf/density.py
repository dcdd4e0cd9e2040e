"""A density of feature vectors with no ODE: a PCF on the widest principal directions, and a Gaussian on the rest."""

import torch
from torch import Tensor

from oodflow.errors import InputError
from oodflow.flows.density import Density
from oodflow.flows.pcf import contours
from oodflow.flows.pcf import training as pcf
from oodflow.flows.pcf.flow import Flow
from oodflow.flows.whitening import standard_normal_log_density
from oodflow.runtimes.training import Stage

_STEPS = 1500
_VALIDATION_POINTS = 500


class PcfDensity(Density):
    """Starts as the best Gaussian, whose contours are the principal axes, and moves only as far as held-out data
    agrees. Projecting onto those axes keeps lengths and angles, so the contours are those of the features themselves.
    """

    has_local_rank = True

    def __init__(self, width: int, contours: int, layers: int, hidden: int, bins: int) -> None:
        super().__init__(width)
        self.contour_count = contours
        self.flow = Flow(contours, layers, hidden, bins)

    def fit(self, training: Tensor, validation: Tensor, stage: Stage, least_deviation: float = 0.0) -> None:
        self.whitening.fit(training, validation, least_deviation)
        self.flow.start_at(self.flow.centre, self._deviations()[: self.contour_count])
        points, held_out = (self._split(each)[0] for each in (training, validation[:_VALIDATION_POINTS]))

        @torch.no_grad()
        def held_out_loss(flow: Flow) -> float:
            return float(pcf.loss(flow, held_out, exact=True).mean())

        schedule = pcf.Schedule(min(_STEPS, len(points)), learning_rate=1e-3, noise=self._noise())
        pcf.train(self.flow, lambda f, x, _: pcf.loss(f, x), points, schedule, stage, held_out_loss)

    @torch.no_grad()
    def log_density(self, features: Tensor) -> Tensor:
        principal, rest = self._split(features)
        gaussian = standard_normal_log_density(rest) - self._deviations()[self.contour_count :].double().log().sum()
        return self.flow.log_density(principal) + gaussian

    @torch.no_grad()
    def generate(self, noise: Tensor) -> Tensor:
        count = self.contour_count
        whitened = self.flow.decode(noise[:, :count]) / self._deviations()[:count]
        return self.whitening.inverse(torch.cat([whitened, noise[:, count:]], 1))

    def local_rank(self, features: Tensor) -> Tensor:
        """How many contours stretch further here than the widest direction that is left to the Gaussian."""
        return contours.Contours.through(self.flow, self._split(features)[0]).rank(self._noise())

    def walks(self, count: int, steps: int) -> Tensor:
        if count > self.contour_count:
            raise InputError(f"this detector has {self.contour_count} contours, so it cannot show {count}")
        rest = (0, len(self.whitening.mean) - self.contour_count)

        def generate(latents: Tensor) -> Tensor:
            return self.generate(torch.nn.functional.pad(latents, rest))

        return contours.walks(generate, torch.zeros_like(self.flow.centre), steps)[:count]

    def _split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates along the widest directions, in the features' units; and along the others, whitened."""
        whitened, count = self.whitening(features), self.contour_count
        return whitened[:, :count] * self._deviations()[:count], whitened[:, count:]

    def _deviations(self) -> Tensor:
        return 1 / self.whitening.matrix.norm(dim=1)

    def _noise(self) -> float:
        return float(self._deviations()[self.contour_count]) / contours.NOISE_MULTIPLE
