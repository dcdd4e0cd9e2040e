"""Patch features from the inner blocks of a DINOv2 (Oquab et al., 2023), for a picture of any shape."""

import math
from functools import lru_cache
from typing import Any, Literal, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from oodflow.encoders.base import unit
from oodflow.encoders.pretrained import Normaliser, joined_layers
from oodflow.inputs.specs import AreaRule
from oodflow.inputs.view import View

_MODEL_TYPES = ("dinov2", "dinov2_with_registers")
_LARGEST_SIDE = 518
"""The largest that DINOv2 was trained at. Attention spans the picture, so tiles of it would have seams."""
_DEPTHS = ((2 / 12, 6 / 12), (6 / 12, 10 / 12))
"""Blocks 3 to 6 and 7 to 10, of twelve. The last blocks describe the subject more than its surface."""
_MOST_STRETCH = 16


class DetailConfig(BaseModel):
    side: int
    """The picture has the area of a square with this side."""
    patch: int
    blocks: list[list[int]]
    """Counted from 1. The tokens of each group are averaged, and the groups are joined."""
    embedding: Literal["mean", "class"] = "mean"

    @classmethod
    def of(cls, model_config: Any, view: View) -> Self | None:
        """None unless the model is a DINOv2."""
        if model_config.model_type not in _MODEL_TYPES:
            return None
        depth = model_config.num_hidden_layers
        blocks = []
        for start, end in _DEPTHS:
            last = math.ceil(end * depth)
            blocks.append(list(range(min(round(start * depth) + 1, last), last + 1)))
        side = round(min(math.sqrt(view.detail_area), _LARGEST_SIDE))
        return cls(side=side, patch=model_config.patch_size, blocks=blocks)

    @property
    def rule(self) -> AreaRule:
        return AreaRule(self.side**2, self.patch, _MOST_STRETCH * self.side)


class Blocks(nn.Module):
    """Runs the model as far as the last block that is used. Gives N x D, and unit patches N x rows x columns x D."""

    def __init__(self, model: Any, normaliser: Normaliser, config: DetailConfig) -> None:
        super().__init__()
        self._config = config
        self._first_patch = 1 + getattr(model.config, "num_register_tokens", 0)
        self.normaliser = normaliser
        self.embeddings = model.embeddings
        self.blocks = model.encoder.layer[: max(map(max, config.blocks))]
        self.norm = model.layernorm
        _remember_positions(self.embeddings)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.embeddings(self.normaliser(pixels))
        sums: dict[int, Tensor] = {}
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            for group, members in enumerate(self._config.blocks):
                if number in members:
                    cells = unit(tokens[:, self._first_patch :])
                    sums[group] = sums[group] + cells if group in sums else cells
        patches = joined_layers([sums[group] for group in sorted(sums)])
        embedding = patches.mean(1) if self._config.embedding == "mean" else self.norm(tokens[:, 0])
        rows = pixels.shape[1] // self._config.patch
        columns = pixels.shape[2] // self._config.patch
        return embedding, patches.reshape(-1, rows, columns, patches.shape[-1])


def _remember_positions(embeddings: Any) -> None:
    """The model resizes its table of positions on every call, which for one image is a tenth of a GPU's time."""
    interpolate = embeddings.interpolate_pos_encoding

    @lru_cache(maxsize=8)
    def positions(tokens: int, depth: int, height: int, width: int) -> Tensor:
        shaped = embeddings.position_embeddings.new_empty(()).expand(1, tokens, depth)
        return interpolate(shaped, height, width)

    def remembered(tokens: Tensor, height: int, width: int) -> Tensor:
        if torch.compiler.is_exporting():
            return interpolate(tokens, height, width)
        return positions(tokens.shape[1], tokens.shape[2], height, width)

    embeddings.interpolate_pos_encoding = remembered
