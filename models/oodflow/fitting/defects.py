"""Training the scorer of known defects, by logistic regression on whole images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import unit
from oodflow.fitting.split import FOLDS
from oodflow.scoring import conformal
from oodflow.scoring.defects import WORST_PATCHES, DefectScorer, levels, patch_boost, signature
from oodflow.scoring.feedback import FOLD, KIND, NO_KIND, Examples, Feedback
from oodflow.scoring.fusion import Fusion
from oodflow.signals.patch_search import HOT_HEAT, HOT_PATCHES

_STEPS = 60
_LEARNING_RATE = 0.05
_PATCH_PENALTY = 0.003
_IMAGE_PENALTY = 0.03
_IMAGE_PENALTY_ALONE = 0.003
_LEAST_LIKENESS = 0.15


@dataclass
class Learned:
    scorer: DefectScorer
    normal_boosts: np.ndarray
    """For each calibration image, by a function that was trained without its fold."""
    held_out_p_values: np.ndarray
    """Of each known defect, by a function that never saw it."""


def learn(feedback: Feedback, fusion: Fusion) -> Learned:
    """Eleven functions are trained together: the one that is kept, five without a fold of the normal images, and five
    without a fold of the defects either. Fine images count as normal ones that are never left out.
    """
    normal = feedback.normal
    groups = [each for each in (normal, feedback.fine, feedback.defects) if each]
    base = torch.tensor(np.concatenate([fusion.forgiven_scores(each) for each in groups])).float()
    is_defect = torch.arange(len(base)) >= len(base) - len(feedback.defects)
    folds = torch.full((len(base),), -1)
    folds[: len(normal)] = torch.tensor(normal.labels[FOLD])
    folds[is_defect] = torch.tensor(np.argsort(np.argsort(feedback.defects.labels[KIND], kind="stable")) % FOLDS)
    left_out = folds == torch.arange(FOLDS)[:, None]
    used = torch.cat([torch.ones(1, len(base), dtype=torch.bool), ~(left_out & ~is_defect), ~left_out])

    descriptors = {
        key: torch.tensor(np.concatenate([each.descriptors[key] for each in groups])) for key in normal.descriptors
    }
    scorer = DefectScorer()
    scorer.image_keys = feedback.image_keys
    means, scales = (torch.tensor(np.concatenate(each)).float() for each in zip(*feedback.usual.values(), strict=True))
    image = torch.cat([descriptors[key].float() for key in feedback.image_keys], 1) - means
    problem = _Problem(base, is_defect, image / scales, descriptors)
    boosts = problem.solve(used)

    scorer.image_mean = means
    scorer.image_weights = problem.image_weights[0].detach() / scales
    if problem.patches is not None:
        scorer.patch_weights = problem.patch_weights[0].detach()
        scorer.heat_gain = problem.heat_gain
    _remember_kinds(scorer, signature(descriptors, image), feedback.defects, len(normal))

    rows = torch.arange(len(base))
    without_normal = boosts[1 + folds, rows].double().numpy()
    without_either = (base + boosts[1 + FOLDS + folds, rows]).double().numpy()
    calibration = np.sort(conformal.capped(without_either[: len(normal)]))
    held_out = conformal.p_values(without_either[is_defect.numpy()] - conformal.TIE, calibration)
    return Learned(scorer, without_normal[: len(normal)], held_out)


class _Problem:
    """F functions, each of which adds a boost to the base scores of N images."""

    def __init__(self, base: Tensor, is_defect: Tensor, image: Tensor, descriptors: dict[str, Tensor]) -> None:
        self._base = base
        self._is_defect = is_defect
        self._image = image / image.norm(dim=1, keepdim=True).clamp(min=1).max().sqrt()
        self._image_scale = image.norm(dim=1, keepdim=True).clamp(min=1).max().sqrt()
        self.patches = descriptors[HOT_PATCHES].float() if HOT_PATCHES in descriptors else None
        if self.patches is not None:
            worst = levels(descriptors[HOT_HEAT], torch.ones(())).topk(WORST_PATCHES).values.mean(1)
            low, high = worst[~is_defect].quantile(torch.tensor([0.16, 0.84]))
            self.heat_gain = (2 / (high - low).clamp(min=0.1)).reshape(1)
            self._levels = levels(descriptors[HOT_HEAT], self.heat_gain)

    def solve(self, used: Tensor) -> Tensor:
        """`used` is F x N: the images that each function learns from. Gives the boosts, F x N."""
        defects = used & self._is_defect
        normals = used & ~self._is_defect
        shares = defects / defects.sum(1, keepdim=True).clamp(min=1) + normals / normals.sum(1, keepdim=True)
        shares = shares * defects.any(1, keepdim=True) / 2
        signs = 2.0 * self._is_defect - 1
        cut = (self._base[~self._is_defect].quantile(0.95)).expand(len(used), 1).clone().requires_grad_()
        self.image_weights = torch.zeros(len(used), self._image.shape[1], requires_grad=True)
        self.patch_weights = torch.zeros(len(used), 0 if self.patches is None else self.patches.shape[2])
        self.patch_weights.requires_grad_()
        image_penalty = _IMAGE_PENALTY_ALONE if self.patches is None else _IMAGE_PENALTY
        optimiser = torch.optim.Adam([cut, self.image_weights, self.patch_weights], _LEARNING_RATE)
        with torch.enable_grad():
            for step in range(_STEPS):
                optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 * (1 - step / _STEPS))
                optimiser.zero_grad()
                loss = (shares * functional.softplus(-signs * (self._base + self._boosts() - cut))).sum()
                loss = loss + image_penalty * self.image_weights.square().sum()
                (loss + _PATCH_PENALTY * self.patch_weights.square().sum()).backward()
                optimiser.step()
        boosts = self._boosts().detach()
        self.image_weights = self.image_weights.detach() / self._image_scale
        return boosts

    def _boosts(self) -> Tensor:
        boosts = self.image_weights @ self._image.T
        if self.patches is None:
            return boosts
        return boosts + patch_boost(self._levels, (self.patches @ self.patch_weights.T).permute(2, 0, 1))


def _remember_kinds(scorer: DefectScorer, signatures: Tensor, defects: Examples, normal_count: int) -> None:
    kinds = torch.tensor(defects.labels[KIND])
    named = kinds != NO_KIND
    if not named.any():
        return
    scorer.signature_mean = signatures[:normal_count].mean(0)
    scorer.signatures = unit(signatures[-len(defects) :][named] - scorer.signature_mean)
    scorer.signature_kinds = kinds[named]
    scorer.least_likeness = torch.tensor([_LEAST_LIKENESS])
