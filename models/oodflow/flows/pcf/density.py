"""A density of feature vectors with no ODE: a PCF on the widest principal directions, and a Gaussian on the rest."""

import torch
from torch import Tensor

from oodflow.flows.density import Density
from oodflow.flows.pcf import contours, training
from oodflow.flows.pcf.flow import Flow
from oodflow.flows.whitening import standard_normal_log_density
from oodflow.runtimes.training import Stage

_STEPS = 1500
_VALIDATION_POINTS = 500


class PcfDensity(Density):
    """Starts as the best Gaussian, whose contours are the principal axes, and moves only as far as held-out data
    agrees. Projecting onto those axes keeps lengths and angles, so the contours are those of the features themselves.
    """

    def __init__(self, width: int, contours: int, layers: int, hidden: int, bins: int) -> None:
        super().__init__(width)
        self.contour_count = contours
        self.flow = Flow(contours, layers, hidden, bins)

    @staticmethod
    def architecture(width: int) -> dict[str, int]:
        return {"contours": min(8, width - 1), "layers": 6, "hidden": 64, "bins": 8}

    def fit(self, training_set: Tensor, validation: Tensor, /, stage: Stage, least_deviation: float = 0.0) -> None:
        self.whitening.fit(training_set, validation, least_deviation)
        self.flow.start_at(self.flow.centre, self._deviations()[: self.contour_count])
        points, held_out = (self._split(each)[0] for each in (training_set, validation[:_VALIDATION_POINTS]))

        @torch.no_grad()
        def held_out_loss(flow: Flow) -> float:
            return float(training.loss(flow, held_out, exact=True).mean())

        schedule = training.Schedule(min(_STEPS, len(points)), learning_rate=1e-3, noise=self._noise())
        training.train(self.flow, lambda f, x, _: training.loss(f, x), points, schedule, stage, held_out_loss)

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

    def walks(self, steps: int) -> Tensor:
        """Features along the flow's contours through its centre, the longest first: contours x steps x width."""
        rest = (0, len(self.whitening.mean) - self.contour_count)
        centre = torch.zeros_like(self.flow.centre)
        return contours.walks(lambda latents: self.generate(torch.nn.functional.pad(latents, rest)), centre, steps)

    def _split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates along the widest directions, in the features' units; and along the others, whitened."""
        whitened, count = self.whitening(features), self.contour_count
        return whitened[:, :count] * self._deviations()[:count], whitened[:, count:]

    def _deviations(self) -> Tensor:
        return 1 / self.whitening.matrix.norm(dim=1)

    def _noise(self) -> float:
        return float(self._deviations()[self.contour_count]) / contours.NOISE_MULTIPLE
