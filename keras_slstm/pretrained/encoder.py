"""A pretrained text encoder under a tree layer, through KerasHub."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.forest import read_forest
from keras_slstm._engine.rows import as_rows, count_each
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.layers._tree_layer import TreeLayer
from keras_slstm.text.penn import unescaped
from keras_slstm.text.pieces import Pieces
from keras_slstm.trees import Tree

_QUOTES = {"``": '"', "''": '"'}
# A piece's owner is 0 for padding, 1 for a mark of the encoder's own, and `i + 2` for node `i`.
_MARK, _FIRST_NODE = 1, 2


@serializable
class PretrainedEncoder(TreeLayer):
    """Reads each tree's sentence, and gives each word's node the mean over the word's pieces.

    Args:
        preset: The name of a KerasHub text encoder, a Hugging Face name after `hf://`, a folder,
            or a `(backbone, tokenizer)` pair.
        layers: The Transformer layers to average, counted from 1. By default, the output.
        trainable: Whether to fine-tune it. A frozen one runs without dropout.

    Call arguments:
        pieces: `[batch, pieces, 2]`, the input that `tree_dataset(..., pieces=encoder)` adds.
        children, num_nodes: As for `TreeRNN`.

    Returns:
        `[batch, nodes, width]`, ragged if `children` is, with zeros for a node without a word.

    Examples:
        >>> tree = ks.Tree.from_brackets("(0 (1 not) (1 good))")
        >>> encoder = ks.PretrainedEncoder("hf://sentence-transformers/all-MiniLM-L6-v2")
        >>> x = ks.tree_tensors([tree], vocabulary=tree.words, padded=True, pieces=encoder)
        >>> tuple(ks.TreeLSTM(4)(encoder(x["pieces"], x["children"]), x["children"]).shape)
        (1, 4)
    """

    def __init__(
        self,
        preset: Any,
        layers: Iterable[int] | None = None,
        trainable: bool = False,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        backbone, tokenizer = loaded(preset) if isinstance(preset, str) else preset
        self.backbone = backbone
        self._cutter = tokenizer if isinstance(tokenizer, Pieces) else Pieces(tokenizer)
        self._averaged = None if layers is None else tuple(layers)
        self._encode = _encoding(backbone, self._averaged)
        self.width, self.trainable, self.built = backbone.hidden_dim, trainable, True

    def pieces_of_words(self, words: Iterable[str]) -> dict[str, list[int]]:
        """The ids of each word's pieces, as they would be within a sentence."""
        distinct = list(dict.fromkeys(words))
        texts = (" " + unescaped(_QUOTES.get(word, word)) for word in distinct)
        return dict(zip(distinct, self._cutter.ids(texts), strict=True))

    def pieces_of(self, trees: Sequence[Tree], first: int = 0) -> list[np.ndarray]:
        """For each tree, the id and the owner of each piece. Errors count trees from `first`."""
        tokenizer, rows = self._cutter.tokenizer, []
        of_word = self.pieces_of_words(word for tree in trees for word in tree.words)
        most = getattr(self.backbone, "max_sequence_length", np.inf)
        for index, tree in enumerate(trees, first):
            inner = [
                (piece, _FIRST_NODE + node)
                for node in tree.word_nodes
                for piece in of_word[tree.tokens[node]]
            ]
            row = [(tokenizer.start_token_id, _MARK), *inner, (tokenizer.end_token_id, _MARK)]
            if len(row) > most:
                raise ValueError(
                    f"Tree {index} has {len(row)} word pieces, and the encoder reads up to {most}."
                )
            rows.append(np.array(row, "int32"))
        return rows

    def features(self, trees: Sequence[Tree], batch_size: int = 32) -> list[np.ndarray]:
        """The layer's `[nodes, width]` output for each tree, to work out once for all epochs."""
        rows = self.pieces_of(trees)
        order = sorted(range(len(trees)), key=lambda index: len(rows[index]))
        found, encode = dict[int, np.ndarray](), backend.function(self._padded_means, self)
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            pieces = keras.utils.pad_sequences([rows[i] for i in batch], padding="post")
            means = encode(pieces, np.zeros(max(len(trees[i]) for i in batch), "int32"))
            found |= {i: own[: len(trees[i])].copy() for i, own in zip(batch, means, strict=True)}
        return [found[index] for index in range(len(trees))]

    def call(
        self,
        pieces: Tensor,
        children: Tensor,
        num_nodes: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        nodes = read_forest(children, num_nodes).nodes
        pieces = pieces.to_tensor() if backend.is_ragged(pieces) else pieces
        if backend.is_ragged(children):
            means = self._means(pieces, nodes.starts, nodes.counts, nodes.size, training)
            return children.with_values(means)
        return self._padded_means(pieces, ops.transpose(children, [1, 0, 2]), training)

    def _padded_means(self, pieces: Tensor, nodes: Tensor, training: bool = False) -> Tensor:
        """`nodes` is any tensor with a row for each place in a padded tree."""
        trees, room = ops.shape(pieces)[0], ops.shape(nodes)[0]
        starts = ops.arange(trees, dtype="int32") * room
        means = self._means(pieces, starts, starts * 0 + room, trees * room, training)
        return ops.reshape(means, (trees, room, self.width))

    def _means(
        self, pieces: Tensor, starts: Tensor, counts: Tensor, size: Tensor, training: bool
    ) -> Tensor:
        """`[size, width]`, for trees that have `counts` rows from `starts`."""
        ids, owners = (ops.cast(pieces[:, :, column], "int32") for column in range(2))
        given = {"token_ids": ids, "padding_mask": ops.minimum(owners, 1), "segment_ids": 0 * ids}
        inputs = {name: given[name] for name in self.backbone.input}
        states = as_rows(self._encode(inputs, training and self.trainable))
        nodes = backend.checked(
            owners - _FIRST_NODE,
            ops.any(owners - _FIRST_NODE >= counts[:, None], axis=1),
            "In tree {}, a piece belongs to a node that the tree does not have.",
            lambda tree: [tree],
        )
        rows = ops.reshape(ops.where(nodes < 0, size, starts[:, None] + nodes), [-1])
        sizes = ops.cast(ops.maximum(count_each(rows, size + 1), 1), states.dtype)
        return (backend.segment_sum(states, rows, size + 1) / sizes[:, None])[:-1]

    def compute_output_shape(self, pieces_shape: Shape, children_shape: Shape) -> Shape:
        return (*children_shape[:2], self.width)

    def get_config(self) -> Config:
        preset = keras.saving.serialize_keras_object([self.backbone, self._cutter])
        return {**super().get_config(), "preset": preset, "layers": self._averaged}

    @classmethod
    def from_config(cls, config: Config) -> PretrainedEncoder:
        return cls(**keras.saving.deserialize_keras_object(config))


def loaded(preset: str) -> tuple[Any, Any]:
    """The backbone and the tokenizer."""
    try:
        import keras_hub
    except ImportError as error:
        raise ImportError(
            'A pretrained encoder needs KerasHub: pip install ".[pretrained]"'
        ) from error
    tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
    return keras_hub.models.Backbone.from_preset(preset), tokenizer


def _encoding(backbone: Any, layers: tuple[int, ...] | None) -> Any:
    """A plain function, so that saving finds each weight only once."""
    model = backbone
    if layers is not None:
        count = len(backbone.transformer_layers)
        if not layers or not all(1 <= layer <= count for layer in layers):
            raise ValueError(f"`layers` must be numbers from 1 to {count}. Received: {layers}")
        outputs = [backbone.transformer_layers[layer - 1].output for layer in layers]
        model = keras.Model(backbone.input, sum(outputs) / len(outputs))

    def encode(inputs: dict[str, Tensor], training: bool) -> Tensor:
        found = model(inputs, training=training)
        return found["sequence_output"] if isinstance(found, dict) else found

    return encode
