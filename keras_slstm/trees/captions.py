"""What a picture says at each node: a label, or a prediction and how sure and right it is."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_slstm.trees.prediction import Prediction

ClassNames = Sequence[str] | Mapping[Any, str] | None


class Captions:
    """The labels, or the predictions in their place.

    Attributes:
        values: Each node's class, number or `None`.
        texts: What is written for it.
        are_wrong, corrections: Whether that is a prediction which differs from its label, and then
            what is written for the label.
        are_numbers: Whether the values are amounts, and not classes.
    """

    def __init__(self, labels: Sequence[Hashable], predictions: Any, class_names: ClassNames):
        count = None
        if predictions is None:
            values = list(labels)
        else:
            values, count = _predicted(predictions, len(labels))
        self.values = [None if value != value else value for value in values]
        self.are_numbers = class_names is None and _are_numbers(self.values)
        self._is_strict = class_names is not None
        if class_names is None:
            self._names = {str(x): x.name for x in values if isinstance(x, Prediction) and x.name}
        else:
            pairs = (
                class_names.items() if isinstance(class_names, Mapping) else enumerate(class_names)
            )
            self._names = {str(key): str(name) for key, name in pairs}

        self.texts = [self._name(value) for value in self.values]
        self.are_wrong = [False] * len(labels)
        if predictions is not None and not self.are_numbers and self._are_classes(labels, count):
            self.are_wrong = [
                None not in (label, value) and self._name(label) != text
                for label, value, text in zip(labels, self.values, self.texts, strict=True)
            ]
        for node, value in enumerate(self.values):
            if isinstance(value, Prediction):
                self.texts[node] += f" {value.confidence:.0%}"
        self.corrections = [
            f"label: {self._name(label)}" if is_wrong else ""
            for label, is_wrong in zip(labels, self.are_wrong, strict=True)
        ]

    def _name(self, value: Any) -> str:
        if value is None:
            return ""
        text = str(value)
        if self._is_strict and not self._is_named(text):
            raise ValueError(f"`class_names` has no name for the class {value!r}")
        if isinstance(value, float | np.floating):
            text = f"{value:,.0f}" if 1e3 <= abs(float(value)) < 1e7 else f"{value:.3g}"
        return self._names.get(str(value), text)

    def _is_named(self, text: str) -> bool:
        return text in self._names or text in self._names.values()

    def _are_classes(self, labels: Sequence[Hashable], count: int | None) -> bool:
        """Whether the labels are of the predicted kind. A model may have been given other ones."""
        texts = {str(label) for label in labels if label is not None}
        if self._is_strict:
            return all(map(self._is_named, texts))
        if any(isinstance(value, str) for value in self.values):
            return True
        return all(
            self._is_named(text) or (text.isdecimal() and (count is None or int(text) < count))
            for text in texts
        )


def _predicted(predictions: Any, nodes: int) -> tuple[list, int | None]:
    """A value for each node, and the number of classes if the predictions tell it."""
    values = np.asarray(predictions)
    if values.ndim not in (1, 2) or len(values) != nodes:
        raise ValueError(
            f"`predictions` needs a class or a row of scores for each of the tree's {nodes} "
            f"nodes. Received shape: {values.shape}"
        )
    if values.size == nodes:
        is_kept = isinstance(predictions, list | tuple) and isinstance(predictions[0], Prediction)
        return list(predictions) if is_kept else values.ravel().tolist(), None
    shares = values.astype(float)
    if shares.min() < 0 or not np.allclose(shares.sum(axis=1), 1, atol=1e-2):
        shares = np.exp(shares - shares.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
    return [Prediction.of(row.argmax(), row.max()) for row in shares], shares.shape[1]


def _are_numbers(values: Sequence[Any]) -> bool:
    given = [value for value in values if value is not None]
    return any(isinstance(value, float | np.floating) for value in given) and all(
        isinstance(value, int | float | np.number) for value in given
    )
