"""From text to ids and back in the graph, as `keras_slstm.text` does in Python."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.text.splitting import SEPARATORS, Split
from keras_slstm.text.subwords import GROUP_SIZES
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import EMPTY_ID, ID_OUT_OF_RANGE, UNKNOWN_ID, UNKNOWN_TOKEN


def split_texts(texts: Tensor, split: Split) -> tf.RaggedTensor:
    """`string[batch]` as `[batch, (tokens)]`. A byte that is not UTF-8 is read as U+FFFD."""
    if split == "character":
        return tf.strings.unicode_split(texts, "UTF-8", errors="replace")
    return tf.strings.split(texts)


def random_seed() -> Tensor:
    """A new one each time that the graph runs."""
    return tf.random.uniform([], 0, tf.int32.max, tf.int64)


@serializable
class TokenIds(keras.Layer):
    """The ids of dense or ragged tokens. With a `split`, the padded ids of whole texts."""

    def __init__(self, vocabulary: Sequence[str], split: Split | None = None, **kwargs: Any):
        super().__init__(**kwargs)
        self.vocabulary, self.split = tuple(vocabulary), split
        # Keras would make an array of fixed-width strings, which drops a trailing NUL.
        tokens = np.array(self.vocabulary, object)
        self.lookup = keras.layers.StringLookup(
            vocabulary=tokens, mask_token="", oov_token=UNKNOWN_TOKEN, name="lookup"
        )
        self.supports_jit = False
        self.built = self.lookup.built = True

    def call(self, strings: Tensor) -> Tensor:
        if self.split is None:
            return self.ids(strings)
        return self.of_texts(strings, self.split)[0]

    def ids(self, tokens: Tensor) -> Tensor:
        return tf.ragged.map_flat_values(lambda x: tf.cast(self.lookup(x), tf.int32), tokens)

    def of_texts(self, texts: Tensor, split: Split) -> tuple[Tensor, Tensor]:
        """The padded ids of each text, and how many it has."""
        tokens = split_texts(texts, split)
        return self.ids(tokens).to_tensor(EMPTY_ID), tf.cast(tokens.row_lengths(), tf.int32)

    def words(self, ids: Tensor) -> Tensor:
        """The token of each of dense or ragged ids."""
        by_id = tf.constant(["", UNKNOWN_TOKEN, *self.vocabulary])

        def of(ids: Tensor) -> Tensor:
            flat, size = tf.reshape(ids, [-1]), by_id.shape[0]
            faults = (flat < 0) | (flat >= size)
            return tf.gather(
                by_id, backend.checked(ids, faults, ID_OUT_OF_RANGE, lambda i: [flat[i], size])
            )

        return tf.ragged.map_flat_values(of, ids)

    def texts(self, ids: Tensor, lengths: Tensor | None, split: Split) -> Tensor:
        """A string for each row of padded ids."""
        tokens = self.words(ids if lengths is None else tf.RaggedTensor.from_tensor(ids, lengths))
        return tf.strings.reduce_join(tokens, axis=1, separator=SEPARATORS[split])

    def compute_output_spec(self, strings: Tensor) -> Tensor:
        shape = (*strings.shape, *[None] * (self.split is not None))
        return keras.KerasTensor(shape, "int32")

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        """Spares users Keras's warning about a layer that they never made."""

    def get_config(self) -> Config:
        return {**super().get_config(), "vocabulary": list(self.vocabulary), "split": self.split}


class TreeWordIds(keras.Layer):
    """`TreeWords` for a flat tensor of strings."""

    def __init__(self, words: TreeWords):
        super().__init__(name="word_ids")
        self.trained, self.buckets = TokenIds(words.trained.tokens), words.buckets
        self.pretrained = words.pretrained and TokenIds(words.pretrained.tokens)
        self.built = True

    def call(self, tokens: Tensor) -> dict[str, Tensor]:
        found = {"ids": self.trained.ids(tokens)}
        if self.pretrained is not None:
            exact, lower = map(self.pretrained.ids, (tokens, tf.strings.lower(tokens, "utf-8")))
            found["pretrained"] = tf.where(tf.equal(exact, UNKNOWN_ID), lower, exact)
        if self.buckets:
            words, found["places"] = tf.unique(tokens)
            marked = tf.strings.join(["<", tf.strings.lower(words, "utf-8"), ">"])
            groups = tf.strings.ngrams(tf.strings.bytes_split(marked), GROUP_SIZES, separator="")
            found["groups"] = tf.strings.to_hash_bucket_fast(groups.values, self.buckets)
            found["owners"] = tf.cast(groups.value_rowids(), tf.int32)
        return found
