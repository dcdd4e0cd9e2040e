"""What an encoder finds in frames."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor


@dataclass
class Features:
    whole: Tensor
    """N x width."""
    grids: list[Tensor] = field(default_factory=list)
    """For each frame, rows x columns x depth: what lies where."""
    values: dict[str, Tensor] = field(default_factory=dict)
    """N numbers of each kind in `oodflow.signals.kinds`."""
    extras: dict[str, Tensor] = field(default_factory=dict)
    """N rows of anything else that a signal needs. In a large training set, some cover only the first images."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            torch.cat([part.whole for part in parts]),
            [grid for part in parts for grid in part.grids],
            {kind: torch.cat([part.values[kind] for part in parts]) for kind in parts[0].values},
            {name: torch.cat([p.extras[name] for p in parts if name in p.extras]) for name in parts[0].extras},
        )

    def __len__(self) -> int:
        return len(self.whole)

    def __getitem__(self, rows: slice | list[int]) -> Self:
        numbers = range(len(self))[rows] if isinstance(rows, slice) else rows
        return type(self)(
            self.whole[rows],
            [self.grids[row] for row in numbers] if self.grids else [],
            {kind: column[rows] for kind, column in self.values.items()},
            {name: column[rows] for name, column in self.extras.items()},
        )

    def flat(self) -> dict[str, Tensor]:
        """As a checkpoint holds them. Those of two batches can be joined name by name."""
        tensors = {"whole": self.whole}
        tensors |= {f"values/{kind}": column for kind, column in self.values.items()}
        tensors |= {f"extras/{name}": column for name, column in self.extras.items()}
        if self.grids:
            tensors["cells"] = torch.cat([grid.flatten(0, 1) for grid in self.grids])
            tensors["shapes"] = torch.tensor([grid.shape[:2] for grid in self.grids], device=self.whole.device)
        return tensors

    @classmethod
    def from_flat(cls, tensors: dict[str, Tensor]) -> Self:
        features = cls(tensors["whole"])
        for key in sorted(tensors):
            group, _, name = key.partition("/")
            if name:
                getattr(features, group)[name] = tensors[key]
        if "cells" in tensors:
            shapes = tensors["shapes"].tolist()
            cells = tensors["cells"].split([rows * columns for rows, columns in shapes])
            features.grids = [each.unflatten(0, shape) for each, shape in zip(cells, shapes, strict=True)]
        return features
