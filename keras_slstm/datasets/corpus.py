"""Many trees as a few flat arrays, from which whole batches are gathered."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack
from itertools import chain, count
from typing import IO, Any

import numpy as np

from keras_slstm.datasets.further_inputs import PIECES, RELATIONS, Encoding, add_features
from keras_slstm.datasets.labels import UNLABELLED, ClassIds, LabelError
from keras_slstm.datasets.ragged import Coded, Ragged
from keras_slstm.datasets.tensors import checked_trees, flat_children
from keras_slstm.trees import Tree

_CHUNK_NODES = 1 << 16


class Corpus:
    """Reads `trees` once. A stream's arrays go to temporary files, and a list's stay in memory.

    Attributes:
        inputs, labels: By name and by kind, columns with a row for each tree.
        roots: The place of each tree's root among all nodes.
    """

    def __init__(
        self,
        trees: Iterable[Tree],
        label_kinds: tuple[str, ...],
        class_ids: ClassIds,
        features: Mapping[str, Iterable[Any]],
        encoding: Encoding,
    ) -> None:
        word_ids: dict[str, int] = defaultdict(count().__next__)
        sizes: list[int] = []
        piece_counts: list[int] = []
        slots = 0
        labelled: set[str] = set()
        with ExitStack() as cleanup:
            new_file: Any = io.BytesIO if isinstance(trees, Sized) else tempfile.TemporaryFile
            names = ("tokens", "children", "child_splits", "roots", *encoding.inputs, *label_kinds)
            files = {name: cleanup.enter_context(new_file()) for name in names}
            files["child_splits"].write(np.zeros(1, np.int64).tobytes())
            for chunk in _chunks(checked_trees(trees)):
                flat = chain.from_iterable(tree.tokens for tree in chunk)
                arrays: dict[str, np.ndarray] = {}
                arrays["tokens"] = np.fromiter(map(word_ids.__getitem__, flat), np.int32)
                arrays["children"], counts = flat_children(chunk)
                arrays["child_splits"] = slots + np.cumsum(counts, dtype=np.int64)
                slots += len(arrays["children"])
                arrays["roots"] = np.array([tree.root for tree in chunk], np.int32)
                for name, rows in encoding.further_inputs(chunk, len(sizes)).items():
                    arrays[name] = rows.values
                    piece_counts += rows.row_lengths().tolist() if name == PIECES else []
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
        words = words if encoding.words is None else encoding.words.ids(words)
        tokens = Ragged.from_lengths(Coded(words, columns["tokens"]), sizes)
        self.inputs = {
            "tokens": tokens,
            "children": tokens.with_values(Ragged(columns["children"], columns["child_splits"])),
        }
        if RELATIONS in columns:
            self.inputs[RELATIONS] = tokens.with_values(columns[RELATIONS])
            if len(columns[RELATIONS]) > self.size and not columns[RELATIONS].any():
                raise ValueError("`relations` is given, but no tree has any relation")
        if PIECES in columns:
            self.inputs[PIECES] = Ragged.from_lengths(columns[PIECES].reshape(-1, 2), piece_counts)
        add_features(self.inputs, features)
        self.roots = tokens.row_splits[:-1] + columns["roots"]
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
