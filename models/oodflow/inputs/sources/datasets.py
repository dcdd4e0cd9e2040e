"""The collections of torch, Hugging Face and pandas. None of them is imported: whoever passes one has done that."""

import sys
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

from oodflow.errors import InputError


def images_in(collection: Any) -> Iterator[Any] | None:
    """The images of a data set, a loader or a labelled row. None for anything else."""
    if _is(collection, "pandas", "DataFrame"):
        raise InputError(
            f"a DataFrame is a table, not images: pass its column of paths, among {_few(collection.columns)}"
        )
    if isinstance(collection, Mapping):
        raise InputError(f"a dict is not images: pass the entry that holds them, among {_few(collection)}")
    if _is(collection, "datasets", "Dataset", "IterableDataset"):
        return _image_column(collection)
    if _is(collection, "torch.utils.data", "DataLoader", "IterableDataset"):
        return (_unlabelled(each, True) for each in collection)
    if _is(collection, "torch.utils.data", "Dataset") and hasattr(collection, "__len__"):
        return (_one(_unlabelled(collection[index], True)) for index in range(len(collection)))
    image = _unlabelled(collection, False)
    return None if image is collection else iter([image])


def _unlabelled(row: Any, from_dataset: bool) -> Any:
    """A row's image without its labels. Text is a label only in a data set, and elsewhere it is a path."""
    if not isinstance(row, tuple | list) or len(row) < 2 or _is_label(row[0], None):
        return row
    image = row[0] if from_dataset and not isinstance(row[0], str) else None
    if not all(_is_label(each, image) for each in row[1:]):
        return row
    alone = isinstance(row[1], Number | str) or getattr(row[1], "ndim", 1) == 0
    return _one(row[0]) if alone else row[0]


def _one(image: Any) -> Any:
    """The image as a stack of one, since 3 x H x W could be three grey images."""
    return image[None] if getattr(image, "ndim", 0) == 3 else image


def _is_label(value: Any, of: Any) -> bool:
    if isinstance(value, Number) or getattr(value, "ndim", 2) < 2:
        return not hasattr(value, "dtype") or getattr(value.dtype, "kind", "i") not in "OU"
    one_hot = getattr(value, "ndim", 0) == 2 and getattr(of, "ndim", 0) == 4
    texts = isinstance(value, tuple | list) and all(isinstance(each, str | Number) for each in value)
    return of is not None and (one_hot or texts or isinstance(value, str | Mapping))


def _image_column(dataset: Any) -> Iterator[Any]:
    columns = [name for name, kind in (dataset.features or {}).items() if _is(kind, "datasets", "Image")]
    if len(columns) != 1:
        raise InputError(
            f"this data set has {len(columns)} image columns: pass one, among {_few(dataset.features or ())}"
        )
    # As files, so that a damaged one costs only its own result.
    undecoded = dataset.select_columns(columns).cast_column(columns[0], sys.modules["datasets"].Image(decode=False))
    return (row[columns[0]]["bytes"] or row[columns[0]]["path"] for row in undecoded.with_format(None))


def _is(value: Any, module: str, *classes: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in classes)


def _few(names: Any) -> str:
    return ", ".join(map(repr, list(names)[:8]))
