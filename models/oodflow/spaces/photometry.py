"""What can be measured in a frame without any training: its spectrum, exposure, noise and colour."""

import math

import numpy as np
import scipy.fft
import torch
from torch import Tensor, nn

BANDS = 6
_PROFILED = ("brightness", "highlights", "noise")
PROFILE_WIDTH = 3 * BANDS + len(_PROFILED)
ENERGY_FLOOR = (0.5 / 255) ** 2
"""About the noise of rounding to 8 bits. Added before a logarithm, so that a blank image stays finite."""

_LUMA_CHROMA = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
_LARGE_SIDE = 64
_INVISIBLE = 2 / 255


def luma(images: Tensor) -> Tensor:
    """N x 3 x H x W to N x 1 x H x W."""
    return (images * images.new_tensor(_LUMA_CHROMA[0])[:, None, None]).sum(1, keepdim=True)


class Photometer(nn.Module):
    rows: Tensor
    columns: Tensor
    bands: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        # Formats store chroma at half size or less, so a photograph's finest chroma only tells its format.
        chroma_top = 0.25 if max(height, width) > _LARGE_SIDE else 1.0
        bands = torch.stack([_band_means(height, width, top) for top in (1.0, chroma_top, chroma_top)])
        self.register_buffer("rows", _dct_matrix(height), persistent=False)
        self.register_buffer("columns", _dct_matrix(width).T, persistent=False)
        self.register_buffer("bands", bands, persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """N x 3 x H x W in [0, 1] to N x PROFILE_WIDTH log energies, and the measurements that reasons quote."""
        planes = torch.einsum("kc,nchw->nkhw", images.new_tensor(_LUMA_CHROMA), images)
        means = planes.mean((2, 3))
        power = (self.rows @ (planes - means[:, :, None, None]) @ self.columns).square().flatten(2)
        spectrum = (torch.einsum("nkp,kpb->nkb", power, self.bands) + ENERGY_FLOOR).log()

        light = planes[:, 0]
        brightness = (means[:, 0] + _INVISIBLE).log()
        highlights = (_mean_of_extreme(light, 0.02, largest=True) + _INVISIBLE).log()
        deviation = (power[:, 0].mean(1) + ENERGY_FLOOR).log() / 2
        checker = (light[:, 1:, 1:] - light[:, 1:, :-1] - light[:, :-1, 1:] + light[:, :-1, :-1]).abs() / 2
        measurements = {
            "brightness": brightness,
            "highlights": highlights,
            "contrast": deviation - brightness,
            "detail": spectrum[:, 0, -2:].mean(1) / 2 - deviation,
            # Edges are rare and noise is everywhere, so noise is what remains in the quietest places. For white noise
            # this is about its deviation.
            "noise": (8 * _mean_of_extreme(checker, 0.2, largest=False)).clamp(min=2 * _INVISIBLE).log(),
            "colour": planes[:, 1:].square().mean((1, 2, 3)).sqrt().clamp(min=_INVISIBLE).log(),
        }
        levels = torch.stack([measurements[name] for name in _PROFILED], 1)
        return torch.cat([spectrum.flatten(1), 2 * levels], 1), measurements


def _mean_of_extreme(planes: Tensor, share: float, largest: bool) -> Tensor:
    values = planes.flatten(1)
    count = math.ceil(share * values.shape[1])
    if not values.is_cpu:
        return values.topk(count, largest=largest, sorted=False).values.mean(1)
    ordered = np.partition(values.numpy(), -count if largest else count - 1, axis=1)  # many times faster than topk
    return torch.from_numpy((ordered[:, -count:] if largest else ordered[:, :count]).mean(1))


def _dct_matrix(size: int) -> Tensor:
    return torch.from_numpy(scipy.fft.dct(np.eye(size), norm="ortho", axis=0)).float()


def _band_means(height: int, width: int, top: float) -> Tensor:
    """(H W) x BANDS weights that average the power in rings of frequency, up to `top` times the Nyquist limit."""
    radius = torch.hypot(torch.arange(height)[:, None] / height, torch.arange(width) / width).flatten() / top
    edges = torch.tensor([0.0, 0.1, 0.2, 0.35, 0.55, 0.8, math.sqrt(2)]) + 1e-4
    inside = ((radius[:, None] > edges[:-1]) & (radius[:, None] <= edges[1:])).float()
    return inside / inside.sum(0).clamp(min=1)
