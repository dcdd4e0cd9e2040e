"""What images that were taught as fine do to the signals of the whole image."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.scoring.departures import Departures, telling_share
from oodflow.scoring.feedback import Feedback

_ALLOWANCE = 1.5
_COSINES = (0.25, 0.45)
_STRENGTHS = (0.2, 0.4)
"""An image starts to count as like a fine one at the first of each pair, and does in full at the second."""


class Forgiveness(nn.Module):
    """An image that departs from normal in the way that a fine one does is forgiven that one's terms, and half again.

    It only ever lowers a term, so the calibration still bounds the false alarms.
    """

    directions: Tensor
    weights: Tensor
    """M x D: each fine image's departure, and the weights of the inner product in which it is compared."""
    sizes: Tensor
    allowances: Tensor
    """M x S."""
    ordinary: Tensor

    def __init__(self, feedback: Feedback, fine_terms: Tensor, ordinary: Tensor) -> None:
        super().__init__()
        self.departures = Departures(feedback)
        parts = feedback.departures(feedback.fine)
        fine = np.hstack(parts)
        weights = np.hstack([np.broadcast_to(telling_share(part), part.shape) for part in parts])
        buffers = {
            "directions": torch.tensor(weights * fine),
            "weights": torch.tensor(weights),
            "sizes": torch.tensor((weights * fine**2).sum(1)),
            "allowances": _ALLOWANCE * (fine_terms - ordinary).clamp(min=0),
            "ordinary": ordinary,
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, terms: Tensor, descriptors: Mapping[str, Tensor]) -> Tensor:
        own = self.departures(descriptors)
        products = own @ self.directions.T
        own_sizes = (own * own) @ self.weights.T
        cosines = products / (own_sizes * self.sizes + 1e-12).sqrt()
        resemblance = _ramp(cosines, *_COSINES) * _ramp(products / (self.sizes + 1e-12), *_STRENGTHS)
        allowed = (resemblance[..., None] * self.allowances).amax(1)
        return torch.maximum(terms - allowed, torch.minimum(terms, self.ordinary))


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
