"""Training the scorer of known defects, by logistic regression on whole images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import unit
from oodflow.fitting.split import FOLDS
from oodflow.runtimes.training import Tensors
from oodflow.scoring import conformal
from oodflow.scoring.defects import LEAST_BOOST, WORST_PATCHES, DefectScorer, levels, patch_boost, signature
from oodflow.scoring.feedback import FOLD, KIND, NO_KIND, Examples, Feedback
from oodflow.scoring.fusion import Fusion
from oodflow.signals.patch_search import HOT_HEAT, HOT_PATCHES

_STEPS = 60
_LEARNING_RATE = 0.2
_PATCH_PENALTY = 0.001
_IMAGE_PENALTY = 0.004
_KIND_RIDGE = 0.5
_LIKENESS_RANGE = (0.15, 0.8)
_KIND_REACH = 3
"""A defect has no kind if it lies this many times further from all examples than those of one kind lie apart."""
_ENERGIES = "pixel-ae/energies"
_LEAST_DEVIATION = 0.05
_LEAST_FOR_THE_WHOLE_IMAGE = 3
_OTHER_DAY = 0.9
"""The AUROC with which light, colour and focus alone tell the defects from the normal images."""


@dataclass
class Learned:
    scorer: DefectScorer
    normal_boosts: np.ndarray
    """For each calibration image, by a function that was trained without its fold."""
    held_out_p_values: np.ndarray
    """Of each known defect, by a function that never saw it."""
    other_day: bool
    """Whether the defects seem to have been photographed under other conditions than the normal images."""


def learn(feedback: Feedback, fusion: Fusion) -> Learned:
    """Eleven functions are trained together: the one that is kept, five without a fold of the normal images, and five
    without a fold of the defects either. Fine images count as normal ones that are never left out.
    """
    normal = feedback.normal
    groups = [each for each in (normal, feedback.fine, feedback.defects) if each]
    base = torch.tensor(np.concatenate([fusion.forgiven_scores(each) for each in groups])).float()
    descriptors = {key: np.concatenate([each.descriptors[key] for each in groups]) for key in normal.descriptors}
    tensors = {key: torch.tensor(each) for key, each in descriptors.items()}
    is_defect = torch.arange(len(base)) >= len(base) - len(feedback.defects)
    folds = torch.full((len(base),), -1)
    folds[: len(normal)] = torch.tensor(normal.labels[FOLD])
    folds[is_defect] = torch.tensor(np.argsort(np.argsort(feedback.defects.labels[KIND], kind="stable")) % FOLDS)
    left_out = folds == torch.arange(FOLDS)[:, None]
    used = torch.cat([torch.ones(1, len(base), dtype=torch.bool), ~(left_out & ~is_defect), ~left_out])

    scorer = _untrained(feedback, tensors, is_defect)
    image = scorer.departures(tensors)
    has_patches = HOT_PATCHES in tensors
    other_day = has_patches and _is_another_day(feedback)
    # A function of the whole image would learn the day. Those of patches are relative to their own image, and cannot.
    wary = has_patches and (other_day or len(feedback.defects) < _LEAST_FOR_THE_WHOLE_IMAGE)
    boosts = _train(scorer, base, is_defect, used, 0 * image if wary else image, tensors).clamp(min=LEAST_BOOST)
    _remember_kinds(scorer, signature(tensors, image), feedback.defects, len(normal))

    rows = torch.arange(len(base))
    without_normal = boosts[1 + folds, rows].double().numpy()
    without_either = (base + boosts[1 + FOLDS + folds, rows]).double().numpy()
    calibration = np.sort(conformal.capped(without_either[: len(normal)]))
    held_out = conformal.p_values(without_either[is_defect.numpy()] - conformal.TIE, calibration)
    return Learned(scorer, without_normal[: len(normal)], held_out, other_day)


def _untrained(feedback: Feedback, descriptors: Tensors, is_defect: Tensor) -> DefectScorer:
    scorer = DefectScorer()
    scorer.image_keys = feedback.image_keys
    means, scales = zip(*feedback.usual.values(), strict=True)
    scorer.image_mean = torch.tensor(np.concatenate(means)).float()
    scorer.image_scale = torch.tensor(np.concatenate(scales)).float()
    if HOT_HEAT in descriptors:
        worst = levels(descriptors[HOT_HEAT][~is_defect], torch.ones(())).topk(WORST_PATCHES).values.mean(1)
        low, high = worst.quantile(torch.tensor([0.16, 0.84]))
        scorer.heat_gain = 1 / (high - low).clamp(min=0.1).reshape(1)
    return scorer


def _train(
    scorer: DefectScorer, base: Tensor, is_defect: Tensor, used: Tensor, image: Tensor, descriptors: Tensors
) -> Tensor:
    """`used` is F x N: the images that each function learns from. Gives their boosts, and keeps the first's weights."""
    patches = descriptors[HOT_PATCHES].float() if HOT_PATCHES in descriptors else None
    defects = used & is_defect
    normals = used & ~is_defect
    shares = defects / defects.sum(1, keepdim=True).clamp(min=1) + normals / normals.sum(1, keepdim=True)
    shares = shares * defects.any(1, keepdim=True) / 2
    signs = 2.0 * is_defect - 1
    cuts = base[~is_defect].quantile(0.9).repeat(len(used), 1).requires_grad_()
    image_weights = torch.zeros(len(used), image.shape[1], requires_grad=True)
    patch_weights = torch.zeros(len(used), 0 if patches is None else patches.shape[2], requires_grad=True)

    def boosts() -> Tensor:
        of_image = image_weights @ image.T
        if patches is None:
            return of_image
        of_patches = (patches @ patch_weights.T).permute(2, 0, 1)
        return of_image + patch_boost(levels(descriptors[HOT_HEAT], scorer.heat_gain), of_patches)

    optimiser = torch.optim.Adam([cuts, image_weights, patch_weights])
    with torch.enable_grad():
        for step in range(_STEPS):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 * (1 - step / _STEPS))
            optimiser.zero_grad()
            loss = (shares * functional.softplus(-signs * (base + boosts() - cuts))).sum()
            penalty = _IMAGE_PENALTY * image_weights.square().sum() + _PATCH_PENALTY * patch_weights.square().sum()
            (loss + penalty).backward()
            optimiser.step()
    scorer.image_weights = image_weights[0].detach().clone()
    scorer.patch_weights = patch_weights[0].detach().clone()
    return boosts().detach()


def _is_another_day(feedback: Feedback) -> bool:
    """Whether the defects share a change of spectrum and levels: each is tried along the mean change of the others."""
    if _ENERGIES not in feedback.normal.descriptors or len(feedback.defects) < 2:
        return False
    normal = feedback.normal.descriptors[_ENERGIES].astype(float)
    changes = feedback.defects.descriptors[_ENERGIES] - normal.mean(0)
    covariance = np.cov(normal.T) + _LEAST_DEVIATION**2 * np.eye(normal.shape[1])
    directions = np.linalg.solve(covariance, (changes.sum(0) - changes).T)
    own = (changes * directions.T).sum(1)
    return bool(np.mean((normal - normal.mean(0)) @ directions < own) > _OTHER_DAY)


def _remember_kinds(scorer: DefectScorer, signatures: Tensor, defects: Examples, normal_count: int) -> None:
    """Kernel ridge regression from the named defects' signatures to their kinds."""
    kinds = torch.tensor(defects.labels[KIND])
    named = kinds != NO_KIND
    if not named.any():
        return
    scorer.signature_mean = signatures[:normal_count].mean(0)
    scorer.signatures = unit(signatures[-len(defects) :][named] - scorer.signature_mean)
    gram = scorer.signatures @ scorer.signatures.T + _KIND_RIDGE * torch.eye(len(scorer.signatures))
    scorer.kind_weights = torch.linalg.solve(gram, functional.one_hot(kinds[named]).float())
    scorer.least_likeness = _least_likeness(scorer.signatures, kinds[named])


def _least_likeness(signatures: Tensor, kinds: Tensor) -> Tensor:
    fellows = (kinds[:, None] == kinds).fill_diagonal_(False)
    nearest = (signatures @ signatures.T).masked_fill(~fellows, -1).amax(1)
    usual = nearest[fellows.any(1)].median() if fellows.any() else torch.zeros(())
    return (1 - _KIND_REACH * (1 - usual)).clamp(*_LIKENESS_RANGE).reshape(1)
