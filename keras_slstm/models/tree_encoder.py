"""The backbone of the tree models."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from keras_slstm._arguments import require_whole
from keras_slstm._backend import backend
from keras_slstm._engine.features import Features, Keys
from keras_slstm._engine.forest import Forest, read_forest
from keras_slstm._engine.precision import in_precision
from keras_slstm._engine.rows import as_rows, indices, take
from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.layers import NodeWise, TreeRNN
from keras_slstm.layers._tree_layer import TreeLayer, require_fixed_sizes
from keras_slstm.layers.tree_rnn import require_edges_for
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
        vectors: Pretrained `WordVectors`, read beside the trained ones. Their words need not be
            in `vocabulary`.
        feature_dim: The width of `features`, a further vector for each node.
        subword_buckets: If not zero, add to each word's vector the mean of those of its groups of
            3 to 5 letters, which share this many vectors. It helps with rare and unknown words.
        dtype: The dtype policy of every layer, the cell too.
        train_vectors: Whether `vectors` go on training.
        respell: Whether a word that `vocabulary` lacks is tried in its Penn spelling and in lower
            case, as suits the trees of typed text.
        edge_dim: The width of `edge_features`, for a cell that reads them.

    Call arguments:
        tokens: `[batch, nodes]`, ragged or padded: strings, or the ids that `tree_dataset` gives
            for the same `vocabulary`. Sub-words need strings.
        children: As for `TreeRNN`.
        features: `[batch, nodes, feature_dim]`, if that is not zero.
        edge_features: `[batch, nodes, edge_dim]`, if that is not zero. See `TreeRNN`.

    Returns:
        Every node's output, laid out as `tokens` are. A padded one is masked.

    Examples:
        >>> tree = ks.Tree.from_brackets("(0 (1 not) (1 good))")
        >>> x = ks.tree_tensors([tree], vocabulary=["not", "good"], padded=True)
        >>> encoder = ks.TreeEncoder(["not", "good"], ks.ChildSumTreeLSTMCell(4), embedding_dim=8)
        >>> encoder(x["tokens"], x["children"]).shape[-1]
        4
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
        train_vectors: bool = False,
        respell: bool = False,
        edge_dim: int = 0,
    ):
        cell = SLSTMCell(150) if cell is None else cell
        require_tree_cell(cell)
        require_whole(1, embedding_dim=embedding_dim, num_layers=num_layers)
        require_whole(
            0, feature_dim=feature_dim, subword_buckets=subword_buckets, edge_dim=edge_dim
        )
        if dtype is not None:
            cell = clone_cell(cell, 0, dtype=dtype)
        # The global policy goes into the config, where it holds for the whole layer.
        if dtype is not None or cell.dtype_policy == keras.config.dtype_policy():
            dtype = cell.dtype_policy.name
        options = arguments(locals())
        super().__init__(name=name, dtype=dtype)

        reader = WordReader(options)
        # Saved weights go by the classes and the order of these.
        parts, width = [NodeWise(reader, name="embedding")], reader.width + feature_dim
        parts[0].build((None, None))
        for index in range(num_layers):
            # Above the first layer, an inner node's features are its state in the layer below.
            layer_cell = clone_cell(cell, index, **({"inner_inputs": True} if index else {}))
            direction = "both" if bidirectional else "up"
            tree = TreeRNN(layer_cell, True, direction=direction, name=f"tree_{index}")
            tree.build((None, None, width), (None, None, edge_dim) if edge_dim else None)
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
        self,
        tokens: Any,
        children: Any,
        features: Tensor | None = None,
        training: bool = False,
        edge_features: Tensor | None = None,
    ) -> Tensor:
        if (features is None) != (not self._options.feature_dim):
            raise ValueError("Give `features` if, and only if, `feature_dim` is not zero.")
        if (edge_features is None) != (not self._options.edge_dim):
            raise ValueError("Give `edge_features` if, and only if, `edge_dim` is not zero.")
        require_edges_for(self.parts[1].cell, edge_features)
        return self._encode(tokens, children, features, edge_features, training)

    @backend.as_written
    def _encode(
        self,
        tokens: Any,
        children: Any,
        beside: Tensor | None,
        edges: Tensor | None,
        training: bool,
        leaves: list[Tensor] | None = None,
    ) -> Tensor:
        """`leaves` are those of `_leaves_by_word`."""
        like = tokens["ids"] if isinstance(tokens, Mapping) else tokens
        if backend.has_dummy_data():
            return ops.zeros((*like.shape, self.width), self.compute_dtype)
        require_fixed_sizes(like)
        forest = read_forest(children)
        features = self._features_of(tokens, like, forest, beside, training)
        if leaves is not None:
            features = features.with_leaves(leaves)
        for tree, dropout in zip(self.parts[1::2], self.parts[2::2], strict=True):
            features = features.with_edges(edges, forest)
            keys = features.keys if features.keys and tree._treats_twins_alike(training) else None
            x = tree._over(replace(features, keys=keys), forest, like, training)
            x = dropout(x, training=training)
            if dropout is not self.parts[-1]:
                # Context and noise make equal subtrees differ for the next layer.
                are_alike = tree.direction == "up" and not (training and dropout.layer.rate)
                features = Features.in_table(*forest.nodes.flat(x), keys if are_alike else None)
        return x

    def _has_leaves_by_word(self) -> bool:
        """Whether at inference, a word's id alone decides the first layer's states at its leaf."""
        options = self._options
        reads_more = options.subword_buckets or options.feature_dim or options.vectors
        return not reads_more and self.parts[1]._treats_twins_alike(training=False)

    def _leaves_by_word(self) -> list[Tensor]:
        cell, words = self.parts[1].cell, self.reader.trained

        def leaves() -> list[Tensor]:
            x = ops.cast(words.embed(indices(len(words.ids))), cell.compute_dtype)
            return cell.checked_states(cell.leaf(x))

        return in_precision(cell.dtype_policy, leaves)

    def _features_of(
        self, tokens: Any, like: Tensor, forest: Forest, beside: Tensor | None, training: bool
    ) -> Features:
        flat, places = forest.nodes.flat(like, "the tokens")
        words = dict(tokens) if isinstance(tokens, Mapping) else self.reader.ids_of(flat)
        words = {name: as_rows(ids) if len(ids.shape) > 1 else ids for name, ids in words.items()}
        if not self._options.cell.inner_inputs:
            has_word = ops.not_equal(take(words["ids"], places), EMPTY_ID)
            shown = "the word {}" if flat.dtype == "string" else "a word, with the id {}"
            words["ids"] = backend.checked(
                words["ids"],
                has_word & (forest.degrees > 0),
                "In tree {}, node {} has children and " + shown + ", which a cell with "
                "inner_inputs=False would not read.",
                lambda row: forest.naming(row, flat[places[row]]),
            )
        keys, vectors_of = self.reader.read(words, training)
        keys, rows = [take(key, places) for key in keys], indices(forest.nodes.size)
        given = None if beside is None else Features.in_table(*forest.nodes.flat(beside))

        def at(rows: Tensor) -> Tensor:
            x = vectors_of([take(key, rows) for key in keys])
            if given is None:
                return x
            return ops.concatenate([x, ops.cast(given.at(take(given.places, rows)), x.dtype)], 1)

        return Features(at, rows, at(rows[:0]), Keys(keys) if given is None else None)

    def compute_output_spec(self, tokens: Any, *_: Any, **__: Any) -> Tensor:
        like = tokens["ids"] if isinstance(tokens, Mapping) else tokens
        return keras.KerasTensor((*like.shape, self.width), self.compute_dtype)
