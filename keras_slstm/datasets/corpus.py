"""Many trees as a few flat arrays, from which whole batches are gathered."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack
from itertools import chain, count
from typing import IO, Any

import numpy as np

from keras_slstm.datasets.labels import UNLABELLED, ClassIds, LabelError
from keras_slstm.datasets.ragged import Coded, Ragged
from keras_slstm.datasets.tensors import checked_trees, flat_children
from keras_slstm.text.vocabulary import Vocabulary
from keras_slstm.trees import Tree

_CHUNK_NODES = 1 << 16


class Corpus:
    """Reads `trees` once. A stream's arrays go to temporary files, and a list's stay in memory.

    Attributes:
        inputs, labels: By name and by kind, columns with a row for each tree.
    """

    def __init__(
        self,
        trees: Iterable[Tree],
        label_kinds: tuple[str, ...],
        class_ids: ClassIds,
        features: Mapping[str, Iterable[Any]],
        vocabulary: Vocabulary | None,
    ) -> None:
        word_ids: dict[str, int] = defaultdict(count().__next__)
        sizes: list[int] = []
        slots = 0
        labelled: set[str] = set()
        with ExitStack() as cleanup:
            new_file: Any = io.BytesIO if isinstance(trees, Sized) else tempfile.TemporaryFile
            names = ("tokens", "children", "child_splits", *label_kinds)
            files = {name: cleanup.enter_context(new_file()) for name in names}
            files["child_splits"].write(np.zeros(1, np.int64).tobytes())
            for chunk in _chunks(checked_trees(trees)):
                flat = chain.from_iterable(tree.tokens for tree in chunk)
                arrays: dict[str, np.ndarray] = {}
                arrays["tokens"] = np.fromiter(map(word_ids.__getitem__, flat), np.int32)
                arrays["children"], counts = flat_children(chunk)
                arrays["child_splits"] = slots + np.cumsum(counts, dtype=np.int64)
                slots += len(arrays["children"])
                for kind in label_kinds:
                    arrays[kind] = _label_ids(chunk, kind, class_ids, len(sizes))
                    if (arrays[kind] != UNLABELLED).any():
                        labelled.add(kind)
                for name, array in arrays.items():
                    files[name].write(array.tobytes())
                sizes += map(len, chunk)
            if not sizes:
                raise ValueError(
                    "there are no trees: the list or file is empty, or the iterator is used up"
                )
            columns = {name: _column(file) for name, file in files.items()}
            columns["child_splits"] = columns["child_splits"].view(np.int64)
        if label_kinds and not labelled:
            raise ValueError(
                f"no {'root' if label_kinds == ('root',) else 'node'} has a label: pass "
                "`targets` to train on these trees, or labels=None to predict"
            )

        self.size = len(sizes)
        words = np.array(list(word_ids), object)
        words = words if vocabulary is None else vocabulary.ids(words)
        tokens = Ragged.from_lengths(Coded(words, columns["tokens"]), sizes)
        self.inputs = {
            "tokens": tokens,
            "children": tokens.with_values(Ragged(columns["children"], columns["child_splits"])),
        }
        for name, rows in features.items():
            self.inputs[name] = tokens.with_values(node_features(name, rows, sizes))
        self.labels = {
            kind: columns[kind] if kind == "root" else tokens.with_values(columns[kind])
            for kind in label_kinds
        }


def _chunks(trees: Iterable[Tree]) -> Iterator[list[Tree]]:
    chunk: list[Tree] = []
    nodes = 0
    for tree in trees:
        chunk.append(tree)
        nodes += len(tree)
        if nodes >= _CHUNK_NODES:
            yield chunk
            chunk, nodes = [], 0
    if chunk:
        yield chunk


def _label_ids(trees: list[Tree], kind: str, class_ids: ClassIds, first: int) -> np.ndarray:
    rows = [tree.labels if kind == "nodes" else (tree.labels[tree.root],) for tree in trees]
    try:
        return class_ids.encode(chain.from_iterable(rows))
    except LabelError as error:
        index = next(index for index, row in enumerate(rows) if error.label in row)
        node = rows[index].index(error.label) if kind == "nodes" else trees[index].root
        raise ValueError(f"tree {first + index}, node {node}: {error}") from None


def _column(file: IO[bytes]) -> np.ndarray:
    if isinstance(file, io.BytesIO):
        return np.frombuffer(file.getvalue(), np.int32)
    if file.tell() == 0:  # An empty file cannot be mapped.
        return np.zeros(0, np.int32)
    file.flush()
    # The mapping outlives the file's handle, and frees the disk when it is collected.
    return np.memmap(file, np.int32, mode="r")


def node_features(name: str, rows: Iterable[Any], sizes: Any) -> np.ndarray:
    if name in ("tokens", "children"):
        raise ValueError(f"the feature name {name!r} is taken by the trees themselves")
    arrays = [np.asarray(row) for row in rows]
    if len(arrays) != len(sizes):
        raise ValueError(f"feature {name!r} has {len(arrays)} arrays for {len(sizes)} trees")
    for index, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
        if array.shape != (expected := (size, *arrays[0].shape[1:])):
            raise ValueError(
                f"feature {name!r} has shape {array.shape} for tree {index}, which needs "
                f"{expected}: one row a node, inner nodes included"
            )
    values = np.concatenate(arrays)
    if values.dtype.kind == "f":
        return values.astype(np.float32, copy=False)
    if values.dtype.kind in "iu" and np.array_equal(narrow := values.astype(np.int32), values):
        return narrow
    if values.dtype.kind in "OSU":
        values = values.astype(object)
        if not all(isinstance(value, str | bytes) for value in values.flat):
            raise ValueError(f"feature {name!r} must be all numbers or all strings")
    return values
