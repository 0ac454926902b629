"""`tree_dataset`: from trees to what `fit` takes."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import keras
import numpy as np

from keras_slstm._arguments import require_whole
from keras_slstm.datasets.batches import as_dataset
from keras_slstm.datasets.corpus import Corpus
from keras_slstm.datasets.further_inputs import PIECES, Encoding
from keras_slstm.datasets.labels import UNLABELLED, Classes, ClassIds, encode_targets
from keras_slstm.datasets.order import Order
from keras_slstm.datasets.per_node import checked_node_targets, checked_weights
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.datasets.tensors import node_room, padded_inputs
from keras_slstm.trees import Tree

_LABEL_KINDS = {"nodes": ("nodes",), "root": ("root",), "both": ("root", "nodes"), None: ()}


def tree_dataset(
    trees: Iterable[Tree] | Mapping[str, Iterable[Tree]],
    batch_size: int = 32,
    labels: Literal["nodes", "root", "both"] | None = "nodes",
    shuffle: bool = False,
    seed: int | None = None,
    classes: Classes | None = None,
    targets: Iterable[Any] | None = None,
    features: Mapping[str, Any] | None = None,
    vocabulary: Iterable[str] | None = None,
    padded: bool = False,
    relations: Iterable[str] | None = None,
    node_targets: Iterable[Any] | None = None,
    sample_weight: Iterable[Any] | None = None,
    pieces: Any = None,
) -> Any:
    """Makes a dataset of `(inputs, labels)` batches, of known length.

    It is a `tf.data.Dataset` on TensorFlow, and a `keras.utils.PyDataset` on JAX and PyTorch.

    `inputs` holds `"tokens"`, ragged strings `[batch, (nodes)]`, and `"children"`, ragged int32
    `[batch, (nodes), (k)]`. The built-in models take these on any back end. For a model of your
    own on JAX or PyTorch, give `vocabulary` and `padded=True`.

    Args:
        trees: A list of trees. An iterator, such as `iter_trees(path)`, is read once, at this
            call, into temporary files, so it may be larger than memory but must end. A dict of
            equally long lists gives pairs: inputs and labels are then dicts with the same keys.
        batch_size: Trees in a batch. The last batch may be smaller.
        labels: `"nodes"` for ragged int32 `[batch, (nodes)]`, `"root"` for int32 `[batch]`,
            `"both"` for a dict with those keys, or `None` for inputs alone. −1 is no label.
        shuffle: Whether each epoch has a new order. Set it for training, and leave it unset
            so that predictions line up with `trees`.
        seed: Makes the shuffled orders repeatable.
        classes: The labels in the order of their class ids, or a dict from label to id (`None`
            to leave that label out). Not needed where labels are whole numbers, which are ids.
        targets: A class or a number for each tree, or an array of them, in place of the trees'
            labels. Floats become float32, and all else class ids.
        features: Further inputs by name, each with an array `[nodes, ...]` for every tree. For
            pairs, such a dict under each key of `trees` that has any.
        vocabulary: Distinct words, which make `"tokens"` int32 ids: 0 for no word or padding, 1 for
            an unknown word, and `i + 2` for `vocabulary[i]`.
        padded: Whether batches are dense, with `"children"` and labels filled up with −1. Shuffled
            ones have a few widths. All others have the same, so that `predict` can join them.
        relations: Distinct names, which add the input `"relations"`: for each node, the id of the
            edge to its parent. They are numbered as `vocabulary` is, with 0 for no relation.
        node_targets: A float array for each tree with a row for each node, in place of the labels,
            for `NodeLoss`. NaN is no target. With `targets` too, labels are `{"root", "nodes"}`.
        sample_weight: A number for each tree, or an array for each tree with one for each node.
            Batches are then `(inputs, labels, weights)`.
        pieces: A `PretrainedEncoder`, which adds the input `"pieces"` that it reads. It pays for
            padding, so a shuffled batch then holds sentences of like length.

    Returns:
        The dataset, for `fit`, `evaluate` or `predict`.

    Examples:
        >>> tree = ks.Tree.from_brackets("(0 (1 not) (1 good))")
        >>> inputs, labels = next(iter(ks.tree_dataset([tree] * 5, batch_size=2, labels="root")))
        >>> sorted(inputs), tuple(labels.shape)
        (['children', 'tokens'], (2,))
    """
    require_whole(1, batch_size=batch_size)
    if not isinstance(labels, str | None) or labels not in _LABEL_KINDS:
        raise ValueError(
            '`labels` must be "nodes", "root", "both" or None; your own labels go in `targets`. '
            f"Received: {labels!r:.80}"
        )
    has_targets = targets is not None or node_targets is not None
    if labels == "both" and (targets is None) != (node_targets is None):
        raise ValueError('`targets` replace the trees\' labels, so labels="both" cannot be met')

    class_ids = ClassIds(classes)
    encoding = Encoding(vocabulary, relations, pieces)
    kinds = _LABEL_KINDS[labels] if not has_targets else ()
    if isinstance(trees, Mapping):
        corpora: Any = _paired_corpora(trees, kinds, class_ids, features or {}, encoding)
    else:
        corpora = Corpus(trees, kinds, class_ids, features or {}, encoding)
    sizes = keras.tree.map_structure(lambda corpus: corpus.size, corpora)
    size, *other_sizes = set(keras.tree.flatten(sizes))
    if other_sizes:
        raise ValueError(f"paired lists of trees must be equally long. Received lengths: {sizes}")
    given: dict[str, Any] = {}
    if targets is not None:
        given["root"] = encode_targets(targets, class_ids)
        if len(given["root"]) != size:
            raise ValueError(f"there are {len(given['root'])} targets for {size} trees")
    if node_targets is not None:
        given["nodes"] = checked_node_targets(node_targets, corpora)

    columns = [keras.tree.map_structure(lambda corpus: corpus.inputs, corpora)]
    if has_targets:
        columns.append(given if len(given) > 1 else given.popitem()[1])
    elif labels is not None:
        chosen = [
            x.labels if labels == "both" else x.labels[labels] for x in keras.tree.flatten(corpora)
        ]
        columns.append(keras.tree.pack_sequence_as(corpora, chosen))
    if sample_weight is not None:
        if len(columns) < 2:
            raise ValueError("`sample_weight` needs labels or targets to weigh")
        columns.append(checked_weights(sample_weight, columns[1], corpora))

    def pad(batch: Any) -> Any:
        inputs, *rest = batch if isinstance(batch, tuple) else [batch]
        sides = list(inputs.values()) if isinstance(trees, Mapping) else [inputs]
        width = max(node_room(side["tokens"]) for side in sides) if shuffle else widest
        dense: Any = [padded_inputs(side, width, pieces is not None) for side in sides]
        dense = dict(zip(inputs, dense, strict=True)) if isinstance(trees, Mapping) else dense[0]
        blanks = UNLABELLED if node_targets is None else np.nan, 0
        rest = [_padded(part, blank, width) for part, blank in zip(rest, blanks, strict=False)]
        return (dense, *rest) if rest else dense

    widest = max(node_room(corpus.inputs["tokens"]) for corpus in keras.tree.flatten(corpora))
    lengths: Any = None
    if pieces is not None:
        lengths = sum(corpus.inputs[PIECES].row_lengths() for corpus in keras.tree.flatten(corpora))
    order = Order(size, batch_size, shuffle, seed, lengths)
    return as_dataset(tuple(columns) if columns[1:] else columns[0], order, pad if padded else None)


def _padded(columns: Any, blank: float, width: int) -> Any:
    return keras.tree.map_structure(
        lambda part: part.padded(blank, width) if isinstance(part, Ragged) else part, columns
    )


def _paired_corpora(
    trees: Mapping[str, Iterable[Tree]],
    label_kinds: tuple[str, ...],
    class_ids: ClassIds,
    features: Mapping[str, Any],
    encoding: Encoding,
) -> dict[str, Corpus]:
    if not trees:
        raise ValueError("there are no trees: the dict is empty")
    if not all(key in trees and isinstance(value, Mapping) for key, value in features.items()):
        raise ValueError(
            f"for pairs, `features` holds a dict of features under keys of `trees`, {list(trees)}. "
            f"Received keys: {list(features)}"
        )
    corpora = {}
    for key, side in trees.items():
        try:
            corpora[key] = Corpus(side, label_kinds, class_ids, features.get(key, {}), encoding)
        except ValueError as error:
            raise ValueError(f"in {key!r}, {error}") from None
    return corpora
