"""A classifier of texts."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from keras_slstm._arguments import checked_class_names, require_whole
from keras_slstm._registry import serializable, serializable_as
from keras_slstm._typing import Tensor
from keras_slstm.cells import SequenceCell
from keras_slstm.models._batching import batched_dataset
from keras_slstm.models._cells import sequence_template
from keras_slstm.models._class_labels import class_ids
from keras_slstm.models._from_options import arguments
from keras_slstm.models._network import Network, with_a_column
from keras_slstm.models._on_ids import ExportedOnIds
from keras_slstm.models._plain_data import Field
from keras_slstm.models._preprocessors import ids_of_texts
from keras_slstm.models._pretrained_embedding import add_vectors
from keras_slstm.models._recurrent import Encoder, built_dense
from keras_slstm.models.text_model import TextModel
from keras_slstm.models.token_embedding import TokenEmbedding
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.building import checked_vocabulary
from keras_slstm.text.reading import Reader
from keras_slstm.text.splitting import checked_split, text_list
from keras_slstm.text.vocabulary import EMPTY_ID


@serializable
class SequenceClassifier(ExportedOnIds, TextModel):
    """Reads `string[batch]` texts with a sequence cell, and returns `[batch, classes]` logits.

    Args:
        vocabulary: The known tokens.
        num_classes: The number of classes, at least two.
        cell: A template for each layer and direction. By default, `BasicLSTMCell(150)`.
        embedding_dim: The width of a token's vector.
        dropout: The rate on what enters each layer.
        word_dropout: The share of tokens read as unknown in training.
        num_layers: The number of stacked layers.
        bidirectional: Whether each layer also reads backwards.
        pooling: `"last"` classifies each direction's last output, and `"max"` each unit's
            largest over the text.
        class_names: A name for each class.
        split: `"words"` for text as people type it, `"whitespace"`, `"character"`, or a KerasHub
            tokenizer.
        clip_norm: The limit on the gradient's norm, unless the optimizer has its own.
        dtype: The dtype policy. By default, the cell's.
        vectors: Pretrained `WordVectors`, a projection of which is added to the trained ones.
            Their words need not be in `vocabulary`.
        train_vectors: Whether `vectors` go on training.

    Call arguments:
        inputs: `[batch]` strings.

    Returns:
        `[batch, classes]` logits.

    Examples:
        >>> texts, labels = ["Good!", "Not good."] * 100, [1, 0] * 100
        >>> model = ks.SequenceClassifier(ks.build_vocabulary(texts), 2, ks.FullGRUCell(8))
        >>> batches = model.make_dataset(texts, labels)
        >>> model.compile(ks.LazyAdam(0.05))
        >>> history = model.fit(batches, epochs=4, shuffle=False, verbose=0)
        >>> model.classify(["Not good.", "Good!"]).tolist()
        [0, 1]
    """

    def __init__(
        self,
        vocabulary: Iterable[str],
        num_classes: int,
        cell: SequenceCell | None = None,
        embedding_dim: int = 128,
        dropout: float = 0.3,
        word_dropout: float = 0.05,
        num_layers: int = 1,
        bidirectional: bool = False,
        pooling: Literal["last", "max"] = "last",
        class_names: Sequence[str] | None = None,
        split: Any = "words",
        clip_norm: float | None = 1.0,
        dtype: Any = None,
        name: str | None = None,
        trainable: bool = True,
        vectors: WordVectors | None = None,
        train_vectors: bool = False,
    ):
        require_whole(1, embedding_dim=embedding_dim, num_layers=num_layers)
        if pooling not in ("last", "max"):
            raise ValueError(f'`pooling` must be "last" or "max". Received: {pooling!r}')
        class_names = checked_class_names(class_names, num_classes)
        split = checked_split(split)
        vocabulary = checked_vocabulary(vocabulary, split)
        cell = sequence_template(cell, 150, dtype)
        options = arguments(locals())

        super().__init__([Field("texts", "string", ())], _Network, options)
        self.vocabulary, self.num_classes, self.class_names = vocabulary, num_classes, class_names

    def make_dataset(
        self,
        texts: Iterable[str],
        labels: Iterable[int | str | None],
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
    ) -> Any:
        """Batches of `(texts, class ids)`. If shuffled, a batch holds texts of like length.

        A label is a class id, one of `class_names`, or `None` or −1 for none. If −1 is among
        `class_names`, numbers are names.
        """
        strings = np.array(text_list(texts), object)
        ids = class_ids(labels, self.num_classes, self.class_names)
        if len(ids) != len(strings):
            raise ValueError(f"There are {len(ids)} labels for {len(strings)} texts.")
        lengths = np.fromiter(map(len, self.preprocessor.readers["texts"].tokens(strings)), int)
        return batched_dataset((strings, ids), lengths, batch_size, shuffle, seed)

    def classify(self, texts: Iterable[str], batch_size: int = 256) -> np.ndarray:
        """Returns the class id of each text."""
        return self.probabilities(texts, batch_size).argmax(axis=1)

    def probabilities(self, texts: Iterable[str], batch_size: int = 256) -> np.ndarray:
        """Returns `[texts, classes]` probabilities."""
        ids = ids_of_texts(text_list(texts), self.preprocessor.readers["texts"])
        found = self._in_batches(lambda x, _: self._run(self._probabilities, x), ids, batch_size)
        return np.reshape(found, (-1, self.num_classes))

    def input_ids(
        self, texts: Iterable[str], max_tokens: int | None = None
    ) -> dict[str, np.ndarray]:
        """Returns the inputs of an export to ONNX or LiteRT, padded to any `max_tokens`."""
        ids = ids_of_texts(text_list(texts), self.preprocessor.readers["texts"])
        if max_tokens is not None and ids.longest() > max_tokens:
            raise ValueError(f"A text has {ids.longest()} tokens, and max_tokens is {max_tokens}.")
        return {"ids": ids.padded(EMPTY_ID, max_tokens or max(ids.longest(), 1))}

    def _example_ids(self) -> dict[str, np.ndarray]:
        return self.input_ids(["a"])

    def _of_ids(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"logits": self._network(inputs["ids"])}

    def _probabilities(self, ids: Tensor) -> Tensor:
        return ops.softmax(self._network(ids, training=False))

    def logits_in_graph(self, texts: Tensor) -> Tensor:
        """In the graph: `string[batch]` to `[batch, classes]` logits."""
        return self._network(self._in_graph("texts")(texts), training=False)


@serializable_as("ClassifierNetwork")
class _Network(Network):
    def make_parts(self, options: SimpleNamespace) -> None:
        self.num_classes, self.pooling = options.num_classes, options.pooling
        self.embedding = TokenEmbedding(
            options.vocabulary, options.embedding_dim, options.word_dropout, dtype=self.dtype_policy
        )
        add_vectors(self.embedding, options, options.split)
        self.embedding.build((None, None))
        self.encoder = Encoder(options, self.embedding.dim)
        self.classes = built_dense(
            self.encoder.width, self.num_classes, dtype=self.variable_dtype, name="classes"
        )

    def readers(self) -> list[Reader]:
        return [Reader(self.embedding.read, self._options.split)]

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        ids = with_a_column(ids)
        real = ops.not_equal(ids, EMPTY_ID)
        outputs, states = self.encoder(self.embedding.embed(ids, training), real, training=training)
        summary = states[-1][0]
        if self.pooling == "max":
            # The last output is among those pooled, so it can stand in for the padding.
            filled = ops.where(ops.expand_dims(real, 2), outputs, ops.expand_dims(summary, 1))
            summary = ops.max(filled, axis=1)
        return self.classes(self.encoder.dropout(summary, training=training))

    def compute_output_spec(self, ids: Tensor, training: bool = False) -> Tensor:
        return keras.KerasTensor((ids.shape[0], self.num_classes), self.variable_dtype)
