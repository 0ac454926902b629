"""From a batch as users give it to the ids that a model's layers read, outside the graph.

On TensorFlow, a model's own first layers do this, so that its exports take strings.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.sizes import divided_up, rounded_up, width_for
from keras_slstm.datasets.labels import UNLABELLED
from keras_slstm.datasets.packing import Packing
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.models._plain_data import Field
from keras_slstm.text.reading import Reader
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import EMPTY_ID


class Prepared(NamedTuple):
    x: Any
    y: Any
    sample_weight: Any
    #: Takes the padding off the model's outputs for `x`.
    restore: Callable[[Any], Any]


class Preprocessor(Protocol):
    def is_prepared(self, x: Any) -> bool: ...

    def __call__(self, x: Any, y: Any = None, weights: Any = None, shares: int = 1) -> Prepared:
        """`shares` is the number of devices, among which every array must divide evenly."""


def ids_of_texts(texts: Any, reader: Reader) -> Ragged:
    tokens = Ragged.from_lists(reader.tokens(texts), object)
    return tokens.with_values(reader.ids(tokens.values))


class TextPreprocessor:
    """Pads the ids of whole texts or of tokens.

    Args:
        readers: That of each input, by its name.
        scored: The input that has an output for each token, if any.
        extra: How many more outputs than tokens a row has.
        rounds: Whether lengths vary enough to be rounded up.
    """

    def __init__(
        self,
        readers: dict[str, Reader],
        scored: str | None = None,
        extra: int = 0,
        rounds: bool = True,
    ):
        self.readers = readers
        self._scored, self._extra, self._rounds = scored, extra, rounds

    def is_prepared(self, x: Any) -> bool:
        return all(ops.is_tensor(part) for part in keras.tree.flatten(x))

    def __call__(self, x: Any, y: Any = None, weights: Any = None, shares: int = 1) -> Prepared:
        is_named = len(self.readers) > 1
        if is_named and not (isinstance(x, dict) and x.keys() >= self.readers.keys()):
            raise ValueError(f"The inputs must be a dict with the keys {[*self.readers]}.")
        ids = {name: self._ids(x[name] if is_named else x, name) for name in self.readers}
        size, longest = len(next(iter(ids.values()))), max(part.shape[1] for part in ids.values())
        rows, width = (
            divided_up(size, shares) * shares,
            width_for(longest) if self._rounds else longest,
        )
        steps = ids[self._scored].shape[1] + self._extra if self._scored else None

        def like_outputs(values: Any, name: str, blank: int) -> Any:
            if (
                values is None
                or steps is None
                or (isinstance(values, np.ndarray) and values.ndim < 2)
            ):
                return values if values is None else _filled(values, blank, rows)
            values = values.padded(blank) if isinstance(values, Ragged) else values
            if values.shape[1] != steps:
                raise ValueError(f"There are {values.shape[1]} {name} in a row of {steps} tokens.")
            return _filled(values, blank, rows, width + self._extra)

        padded = {name: _filled(part, EMPTY_ID, rows, width) for name, part in ids.items()}
        return Prepared(
            padded if is_named else padded.popitem()[1],
            like_outputs(y, "labels", UNLABELLED),
            like_outputs(weights, "sample weights", 0),
            lambda outputs: outputs[:size, :steps],
        )

    def _ids(self, values: Any, name: str) -> np.ndarray:
        reader = self.readers[name]
        if isinstance(values, Ragged):
            values = values.padded("")
        if values.dtype.kind == "i":
            values = reader.vocabulary.words(values)
        if values.ndim == 1:
            return ids_of_texts(values, reader).padded(EMPTY_ID)
        return reader.ids(values)


class TreePreprocessor:
    """Packs trees, with the ids of their words."""

    def __init__(self, words: TreeWords, has_features: bool):
        self._words = words
        self._names = {"tokens", "children", *["features"] * has_features}

    def fields(self) -> dict[str, dict[str, Field]]:
        """The packed inputs."""
        flat = {"groups": (), "owners": (), "counts": (), "edges": (3,)}
        names = {"tokens": list(self._words([])), "children": ["counts", "edges"]}
        return {
            group: {name: Field(name, "int32", flat.get(name, (None,))) for name in own}
            for group, own in names.items()
        }

    def is_prepared(self, x: Any) -> bool:
        return isinstance(x, dict) and isinstance(x.get("children"), dict)

    def __call__(self, x: Any, y: Any = None, weights: Any = None, shares: int = 1) -> Prepared:
        if not (isinstance(x, dict) and x.keys() >= self._names):
            raise ValueError(f"The inputs must be a dict with the keys {sorted(self._names)}.")
        packing = Packing(x["children"], shares)
        inputs: dict[str, Any] = {"children": packing.children}
        inputs["tokens"] = self._packed_words(packing.flat(x["tokens"], "tokens"), packing, shares)
        if "features" in self._names:
            inputs["features"] = packing.packed(packing.flat(x["features"], "rows of features"), 0)

        def packed(output: str, values: Any, name: str, blank: int) -> np.ndarray:
            if output == "root":
                return _filled(values, blank, len(packing.children["counts"]))
            return packing.packed(packing.flat(_per_node(values, packing), name, blank), blank)

        def by_output(values: Any, *kind: Any) -> Any:
            if isinstance(values, list | tuple):
                values = dict(zip(("nodes", "root"), values, strict=True))
            if values is None:
                return None
            return {key: packed(key, part, *kind) for key, part in for_outputs(values).items()}

        def restore(outputs: dict[str, Any]) -> dict[str, Any]:
            xp = np if isinstance(outputs["nodes"], np.ndarray) else ops
            rows = xp.pad(xp.reshape(outputs["nodes"], (packing.rows, -1)), [[0, 1], [0, 0]])
            nodes = xp.take(rows, packing.places(), axis=0)
            return {"nodes": nodes, "root": outputs["root"][: len(packing.counts)]}

        labels = by_output(y, "labels", UNLABELLED)
        return Prepared(inputs, labels, by_output(weights, "sample weights", 0), restore)

    def _packed_words(self, tokens: np.ndarray, packing: Packing, shares: int) -> Any:
        if tokens.dtype.kind == "i":
            tokens = self._words.trained.words(tokens)
        if backend.has_ragged:
            return packing.packed(tokens, "")
        words = self._words(tokens)
        room = len(words.get("groups", ()))
        if backend.has_static_shapes:
            room = divided_up(rounded_up(room, 1, smallest=64), shares) * shares
        # Filler groups belong to a word that no node has.
        blanks = {"groups": 0, "owners": packing.rows}
        return {
            name: _filled(ids, blanks[name], room) if name in blanks else packing.packed(ids, 0)
            for name, ids in words.items()
        }


def for_outputs(values: Any) -> dict[str, Any]:
    """Labels or weights under the name of the output that their shape suits."""
    if isinstance(values, dict):
        return values
    return {"root" if _is_per_tree(values) else "nodes": values}


def _is_per_tree(values: Any) -> bool:
    is_ragged = isinstance(values, Ragged) or backend.is_ragged(values)
    return not is_ragged and tuple(values.shape)[1:] in [(), (1,)]


def _per_node(values: Any, packing: Packing) -> Any:
    if not _is_per_tree(values):
        return values
    return Ragged.from_lengths(np.repeat(values.ravel(), packing.counts), packing.counts)


def _filled(values: np.ndarray, blank: int, *sizes: int) -> np.ndarray:
    after = [(0, size - had) for size, had in zip(sizes, values.shape, strict=False)]
    if not any(count for _, count in after):
        return values
    return np.pad(values, after + [(0, 0)] * (values.ndim - len(after)), constant_values=blank)
