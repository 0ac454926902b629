"""A label for each text or tree, as class ids."""

import numbers
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from keras import ops

from keras_slstm.datasets.labels import UNLABELLED


def class_ids(labels: Any, num_classes: int, class_names: Sequence[str] | None) -> np.ndarray:
    """A label is a class id, one of `class_names`, or `None` or −1 for no label."""
    labels = list(ops.convert_to_numpy(labels) if ops.is_tensor(labels) else labels)
    labels = [label.decode() if isinstance(label, bytes) else label for label in labels]
    given = {label for label in labels if isinstance(label, numbers.Real | np.bool_)}
    known = _ids_of_numbers(given, num_classes, class_names or ())
    known |= {None: UNLABELLED} | {name: index for index, name in enumerate(class_names or ())}
    for index, label in enumerate(labels):
        if not isinstance(label, str | numbers.Real | np.bool_ | None) or label not in known:
            raise ValueError(
                f"Label {index} is {label!r}. Expected an integer below {num_classes} "
                f"or one of `class_names`, which is {class_names}."
            )
    return np.array([known[label] for label in labels], "int32")


def _ids_of_numbers(given: set, num_classes: int, class_names: Sequence[str]) -> dict[Any, int]:
    """Numbers are ids, unless −1 is a class: as an id it would drop that class's rows unseen."""
    as_ids = {index: index for index in range(UNLABELLED, num_classes)}
    as_names: dict[Any, int] = {}
    for index, name in enumerate(class_names):
        with suppress(ValueError):
            as_names[float(name)] = index
    if UNLABELLED in as_names:
        if UNLABELLED in given or not given <= as_ids.keys():
            return as_names
        if given <= as_names.keys() and any(as_names[label] != label for label in given):
            raise ValueError(
                f"The labels {sorted(map(int, given))} could be class ids or `class_names`, which "
                f"is {class_names}. Give the names as strings."
            )
    elif {-1, 1} <= given <= {-1, 0, 1} and len(given) <= num_classes:
        raise ValueError(
            f"The labels {sorted(map(int, given))} look like classes, but -1 means unlabelled. "
            "List them in `class_names`, or write None for a row without a label."
        )
    return as_ids
