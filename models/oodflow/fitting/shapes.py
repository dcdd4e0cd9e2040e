"""Keeping the images of one shape, since a region or a mask means nothing in an image of another."""

from collections import Counter

from oodflow.errors import InputError
from oodflow.fitting.sample import Example
from oodflow.fitting.summary import DatasetSummary
from oodflow.inputs.frames import Size
from oodflow.inputs.view import same_shape


def of_one_shape(examples: list[Example], mask_size: Size | None, summary: DatasetSummary, least: int) -> list[Example]:
    """The examples that have the mask's shape, or else the most common size's. At least `least` must be left."""
    sizes = [size for size, _ in Counter(example.frame.size for example in examples).most_common()]
    usual = next((size for size in sizes if mask_size and same_shape(size, mask_size)), sizes[0])
    kept = [example for example in examples if same_shape(example.frame.size, usual)]
    if len(kept) == len(examples):
        return examples
    other = next(example for example in examples if not same_shape(example.frame.size, usual))
    summary.other_shapes = len(examples) - len(kept)
    cause = (
        f"a region or a mask takes images of one shape, but {summary.other_shapes} of the {len(examples)} "
        f"are not shaped like {usual[0]} x {usual[1]} ({other.name} is {other.frame.size[0]} x {other.frame.size[1]})"
    )
    if len(kept) < least:
        raise InputError(f"{cause}: fit on whole images, or on {least} or more from one camera")
    summary.warnings.append(f"Some images were left out: {cause}.")
    return kept
