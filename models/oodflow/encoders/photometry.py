"""What can be measured in a frame without any training: its spectrum, exposure, noise and colour."""

import math

import torch
from torch import Tensor, nn

from oodflow.encoders.base import as_images
from oodflow.runtimes.linear import linear

BANDS = 6
_PROFILED = ("brightness", "highlights", "noise")
PROFILE_WIDTH = 3 * BANDS + len(_PROFILED)
ENERGY_FLOOR = (0.5 / 255) ** 2
"""About the noise of rounding to 8 bits. Added before a logarithm, so that a blank image stays finite."""

LUMA_CHROMA = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
_BAND_EDGES = (0.0, 0.1, 0.2, 0.35, 0.55, 0.8, math.sqrt(2))
_LARGE_SIDE = 64
_INVISIBLE = 2 / 255


def luma(images: Tensor) -> Tensor:
    """N x 3 x H x W to N x 1 x H x W."""
    red, green, blue = images.split(1, 1)
    weights = LUMA_CHROMA[0]
    return weights[0] * red + weights[1] * green + weights[2] * blue


class _Spectrum(nn.Module):
    """The mean DCT power in rings of frequency, up to `top` times the Nyquist limit. Higher terms are not computed."""

    rows: Tensor
    columns: Tensor
    bands: Tensor

    def __init__(self, height: int, width: int, top: float) -> None:
        super().__init__()
        radius = torch.hypot(torch.arange(height)[:, None] / height, torch.arange(width) / width) / top
        edges = torch.tensor(_BAND_EDGES)[:, None, None] + 1e-4
        inside = (radius > edges[:-1]) & (radius <= edges[1:])
        rows, columns = (int((side <= edges[-1, 0]).sum()) for side in (radius[:, 0], radius[0]))
        inside = inside[:, :rows, :columns].mT.flatten(1).float()
        self.register_buffer("rows", _dct_matrix(height)[:rows], persistent=False)
        self.register_buffer("columns", _dct_matrix(width)[:columns], persistent=False)
        self.register_buffer("bands", inside / inside.sum(1, keepdim=True).clamp(min=1), persistent=False)

    def forward(self, planes: Tensor) -> Tensor:
        """N x H x W to N x BANDS."""
        terms = linear(linear(planes, self.columns).mT.contiguous(), self.rows)
        return linear(terms.square_().flatten(1), self.bands)


class Photometer(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.luma = _Spectrum(height, width, 1.0)
        # Formats store chroma at half size or less, so a photograph's finest chroma only tells its format.
        self.chroma = _Spectrum(height, width, 0.25 if max(height, width) > _LARGE_SIDE else 1.0)

    def forward(self, pixels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """uint8 N x H x W x 3 to N x PROFILE_WIDTH log energies, and the measurements that reasons quote."""
        images = as_images(pixels)
        red, green, blue = images.contiguous().unbind(1)
        planes = torch.stack([(r * red).add_(green, alpha=g).add_(blue, alpha=b) for r, g, b in LUMA_CHROMA], 1)
        means = planes.mean((2, 3))
        centred = planes - means[:, :, None, None]
        chroma = self.chroma(centred[:, 1:].flatten(0, 1)).unflatten(0, (-1, 2))
        spectrum = (torch.cat([self.luma(centred[:, 0].contiguous())[:, None], chroma], 1) + ENERGY_FLOOR).log()

        light = planes[:, 0]
        brightness = (means[:, 0] + _INVISIBLE).log()
        highlights = (_mean_of_extreme(light, 0.02, largest=True) + _INVISIBLE).log()
        deviation = (centred[:, 0].square().mean((1, 2)) + ENERGY_FLOOR).log() / 2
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
    return values.topk(count, largest=largest, sorted=False).values.mean(1)


def _dct_matrix(size: int) -> Tensor:
    """The orthonormal DCT-II. Importing SciPy's would add a fifth of a second to every start."""
    index = torch.arange(size, dtype=torch.float64)
    return nn.functional.normalize((index[:, None] * (index + 0.5) * (math.pi / size)).cos(), dim=1).float()
