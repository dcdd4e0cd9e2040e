"""Operators of torch that ONNX lacks, said in those that it has."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _solve(matrix: Tensor, target: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan with no pivoting: every matrix that a detector solves with is small and positive definite."""
    size = matrix.shape[-1]
    rows = torch.cat([matrix, target], -1).double()
    for index, own in enumerate(torch.eye(size, dtype=torch.float64)):
        pivot = rows[..., index : index + 1, :] / rows[..., index : index + 1, index : index + 1]
        rows = rows - (rows[..., index : index + 1] - own[:, None]) * pivot
    return rows[..., size:].to(target.dtype), torch.zeros_like(matrix[..., 0, 0], dtype=torch.int32)


def _search_sorted(ordered: Tensor, values: Tensor, **_: Any) -> Tensor:
    return (ordered[..., None, :] < values[..., None]).long().sum(-1)


def _median(values: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    count = (values.shape[dim] + 1) // 2
    middle, place = (each.narrow(dim, count - 1, 1) for each in values.topk(count, dim, largest=False))
    return (middle, place) if keepdim else (middle.squeeze(dim), place.squeeze(dim))


def _adaptive_means(values: Tensor, size: Sequence[int]) -> Tensor:
    def means(old: int, new: int) -> Tensor:
        places = torch.arange(old)
        index = torch.arange(new)[:, None]
        inside = ((places + 1) * new > index * old) & (places * new < (index + 1) * old)
        return inside.float() / inside.float().sum(1, keepdim=True)

    return means(values.shape[-2], size[0]) @ values @ means(values.shape[-1], size[1]).T


REWRITES: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.linalg_solve.default: lambda matrix, target, **_: _solve(matrix, target)[0],
    torch.ops.aten.linalg_solve_ex.default: _solve,
    torch.ops.aten.searchsorted.Tensor: _search_sorted,
    torch.ops.aten.median.dim: _median,
    torch.ops.aten.adaptive_avg_pool2d.default: _adaptive_means,
}
