"""The backbone of the tree models."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
from keras import ops

from keras_slstm._arguments import require_whole
from keras_slstm._backend import backend
from keras_slstm._engine.forest import Forest, read_forest
from keras_slstm._engine.rows import as_rows, take
from keras_slstm._engine.schedule import schedule_of
from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.layers import NodeWise, TreeRNN
from keras_slstm.layers._tree_layer import TreeLayer
from keras_slstm.models._cells import clone_cell
from keras_slstm.models._from_options import FromOptions, arguments, without_values
from keras_slstm.models._parts import build_weightless_parts
from keras_slstm.models._word_features import WordReader
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.vocabulary import EMPTY_ID
from keras_slstm.tree_cells import SLSTMCell, TreeCell
from keras_slstm.tree_cells.tree_cell import require_tree_cell


@serializable
class TreeEncoder(FromOptions, TreeLayer):
    """Embeds a tree's tokens and runs tree cells over it: `TreeClassifier` without its head.

    Args:
        vocabulary: The known tokens.
        cell: A template for the tree cell of each layer. By default, `SLSTMCell(150)`.
        embedding_dim: The width of a word's vector.
        dropout: The rate on the outputs of each layer.
        word_dropout: The share of words read as unknown in training.
        num_layers: The number of stacked tree layers.
        bidirectional: Whether each layer adds a downward pass.
        vectors: Pretrained `WordVectors`, frozen and read beside the trained ones. Their words
            need not be in `vocabulary`.
        feature_dim: The width of `features`, a further vector for each node.
        subword_buckets: If not zero, add to each word's vector the mean of those of its groups of
            3 to 5 letters, which share this many vectors. It helps with rare and unknown words.
        dtype: The dtype policy of every layer, the cell too.

    Call arguments:
        tokens: `[batch, nodes]`, ragged or padded: strings, or the ids that `tree_dataset` gives
            for the same `vocabulary`. Sub-words need strings.
        children: As for `TreeRNN`.
        features: `[batch, nodes, feature_dim]`, if that is not zero.

    Returns:
        Every node's output, laid out as `tokens` are. A padded one is masked.

    Example:
        >>> outputs = TreeEncoder(words, ChildSumTreeLSTMCell(64))(tokens, children)
    """

    def __init__(
        self,
        vocabulary: Iterable[str],
        cell: TreeCell | None = None,
        embedding_dim: int = 300,
        dropout: float = 0.3,
        word_dropout: float = 0.05,
        num_layers: int = 1,
        bidirectional: bool = False,
        vectors: WordVectors | None = None,
        feature_dim: int = 0,
        subword_buckets: int = 0,
        name: str | None = None,
        trainable: bool = True,
        dtype: Any = None,
    ):
        cell = SLSTMCell(150) if cell is None else cell
        require_tree_cell(cell)
        require_whole(1, embedding_dim=embedding_dim, num_layers=num_layers)
        require_whole(0, feature_dim=feature_dim, subword_buckets=subword_buckets)
        if dtype is not None:
            cell = clone_cell(cell, 0, dtype=dtype)
        # The global policy goes into the config, where it holds for the whole layer.
        if dtype is not None or cell.dtype_policy == keras.config.dtype_policy():
            dtype = cell.dtype_policy.name
        options = arguments(locals())
        super().__init__(name=name, dtype=dtype)

        reader = WordReader(
            vocabulary, embedding_dim, word_dropout, subword_buckets, vectors, dtype
        )
        # Saved weights go by the classes and the order of these.
        parts, width = [NodeWise(reader, name="embedding")], reader.width + feature_dim
        parts[0].build((None, None))
        for index in range(num_layers):
            # Above the first layer, an inner node's features are its state in the layer below.
            layer_cell = clone_cell(cell, index, **({"inner_inputs": True} if index else {}))
            direction = "both" if bidirectional else "up"
            tree = TreeRNN(layer_cell, True, direction=direction, name=f"tree_{index}")
            tree.build((None, None, width))
            width = tree.compute_output_shape((None, None, width))[-1]
            drop = NodeWise(keras.layers.Dropout(dropout, dtype=dtype), name=f"dropout_{index}")
            drop.build((None, None, width))
            parts += [tree, drop]
        self.parts, self.width, self.vocabulary = parts, width, reader.trained.vocabulary
        options.vocabulary, options.vectors = self.vocabulary, without_values(vectors)
        build_weightless_parts(self)
        self._options, self.trainable, self.built = options, trainable, True

    @property
    def reader(self) -> WordReader:
        return self.parts[0].layer

    def call(
        self, tokens: Any, children: Any, features: Tensor | None = None, training: bool = False
    ) -> Tensor:
        if (features is None) != (not self._options.feature_dim):
            raise ValueError("Give `features` if, and only if, `feature_dim` is not zero.")
        x = self._inputs_of(tokens, read_forest(children), features, training)
        for tree, dropout in zip(self.parts[1::2], self.parts[2::2], strict=True):
            x = dropout(tree(x, children, training=training), training=training)
        return x

    @backend.as_written
    def _inputs_of(
        self, tokens: Any, forest: Forest, features: Tensor | None, training: bool
    ) -> Tensor:
        like = tokens["ids"] if isinstance(tokens, Mapping) else tokens
        flat, places = forest.nodes.flat(like, "the tokens")
        words = dict(tokens) if isinstance(tokens, Mapping) else self.reader.ids_of(flat)
        words = {name: as_rows(ids) if len(ids.shape) > 1 else ids for name, ids in words.items()}
        if not self._options.cell.inner_inputs:
            has_word = ops.not_equal(take(words["ids"], places), EMPTY_ID)
            shown = "the word {}" if flat.dtype == "string" else "a word, with the id {}"
            words["ids"] = backend.checked(
                words["ids"],
                has_word & (schedule_of(forest, "up").degrees > 0),
                "In tree {}, node {} has children and " + shown + ", which a cell with "
                "inner_inputs=False would not read.",
                lambda row: forest.naming(row, flat[places[row]]),
            )
        rows = self.reader(words, training=training)
        if backend.is_ragged(like):
            if features is not None:
                beside = ops.cast(forest.nodes.rows(features), rows.dtype)
                rows = ops.concatenate([take(rows, places), beside], axis=1)
            return like.with_values(rows)
        x = ops.reshape(rows, (*ops.shape(like), self.reader.width))
        return x if features is None else ops.concatenate([x, ops.cast(features, x.dtype)], axis=2)

    def compute_output_spec(self, tokens: Any, *_: Any, **__: Any) -> Tensor:
        like = tokens["ids"] if isinstance(tokens, Mapping) else tokens
        return keras.KerasTensor((*like.shape, self.width), self.compute_dtype)
