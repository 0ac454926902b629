"""From text to ids and back in the graph, as `keras_slstm.text` does in Python."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.text.pieces import Pieces
from keras_slstm.text.reading import AFFIXES, MARGIN, FormReader, Reader
from keras_slstm.text.splitting import Split, separator
from keras_slstm.text.subwords import GROUP_SIZES
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import (
    EMPTY_ID,
    ID_OUT_OF_RANGE,
    UNKNOWN_ID,
    UNKNOWN_TOKEN,
    Vocabulary,
)
from keras_slstm.text.words import CLEANING, CUTTING, Rules


def random_seed() -> Tensor:
    """A new one each time that the graph runs."""
    return tf.random.uniform([], 0, tf.int32.max, tf.int64)


def _rewritten(strings: Tensor, rules: Rules) -> Tensor:
    for pattern, replacement in rules:
        strings = tf.strings.regex_replace(strings, pattern, replacement.replace("g<0>", "0"))
    return strings


@serializable
class TokenIds(keras.Layer):
    """A `Reader` for tensors. A call takes dense or ragged tokens, or else whole texts."""

    def __init__(
        self,
        vocabulary: Sequence[str],
        split: Split = "whitespace",
        takes_texts: bool = False,
        **kwargs: Any,
    ):
        super().__init__(**kwargs)
        self.vocabulary, self.split, self.takes_texts = tuple(vocabulary), split, takes_texts
        spellings = Reader(Vocabulary(vocabulary), split).spellings
        self._spelling_ids = np.fromiter(spellings.values(), np.int32)
        # Keras would make an array of fixed-width strings, which drops a trailing NUL.
        tokens = np.array(list(spellings)[UNKNOWN_ID + 1 :], object)
        self.lookup = keras.layers.StringLookup(
            vocabulary=tokens, mask_token="", oov_token=UNKNOWN_TOKEN, name="lookup"
        )
        self.supports_jit = False
        self.built = self.lookup.built = True

    def call(self, strings: Tensor) -> Tensor:
        if self.takes_texts:
            return self.of_texts(strings)[0]
        return tf.ragged.map_flat_values(self.ids, strings)

    def tokens(self, texts: Tensor, most: int | None = None) -> tf.RaggedTensor:
        """`string[batch]` as `[batch, (tokens)]`. A byte that is not UTF-8 is read as U+FFFD.

        Of a text with more than `most` tokens, it may give only enough to show that.
        """
        if self.split == "character":
            return tf.strings.unicode_split(texts, "UTF-8", errors="replace")
        cuts = -1 if most is None else most + 1
        if self.split == "whitespace":
            return tf.strings.split(texts, maxsplit=cuts)
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        if isinstance(self.split, Pieces):
            ids = self.split.tokenizer.tokenize(texts)
            return ids.with_values(tf.gather(self.split.by_id, ids.values))
        chunks = tf.strings.split(_rewritten(texts, CLEANING), maxsplit=cuts)
        # The uncut rest is a last chunk, which may be most of the text.
        chunks = chunks if most is None else chunks[:, :cuts]
        is_known = tf.not_equal(self.lookup(chunks.values), UNKNOWN_ID)
        is_known |= tf.equal(chunks.values, UNKNOWN_TOKEN)
        spaced = tf.where(is_known, chunks.values, _rewritten(chunks.values, CUTTING))
        return chunks.with_values(tf.strings.split(spaced, maxsplit=cuts)).merge_dims(1, 2)

    def ids(self, tokens: Tensor) -> Tensor:
        found = self.lookup(tokens)
        if self.split != "words":
            return tf.cast(found, tf.int32)
        lower = self.lookup(tf.strings.lower(tokens, "utf-8"))
        return tf.gather(self._spelling_ids, tf.where(tf.equal(found, UNKNOWN_ID), lower, found))

    def respelled(self, tokens: Tensor) -> Tensor:
        ids = TokenIds.ids(self, tokens)
        return tf.where(tf.equal(ids, UNKNOWN_ID), tokens, tf.gather(self._by_id(), ids))

    def of_texts(self, texts: Tensor) -> tuple[Tensor, Tensor]:
        """The padded ids of each text, and how many it has."""
        tokens = self.tokens(texts)
        ids = tokens.with_values(self.ids(tokens.values))
        return ids.to_tensor(EMPTY_ID), tf.cast(tokens.row_lengths(), tf.int32)

    def _by_id(self) -> Tensor:
        return tf.constant(["", UNKNOWN_TOKEN, *self.vocabulary])

    def words(self, ids: Tensor) -> Tensor:
        """The token of each of dense or ragged ids."""
        by_id = self._by_id()

        def of(ids: Tensor) -> Tensor:
            flat, size = tf.reshape(ids, [-1]), by_id.shape[0]
            faults = (flat < 0) | (flat >= size)
            return tf.gather(
                by_id, backend.checked(ids, faults, ID_OUT_OF_RANGE, lambda i: [flat[i], size])
            )

        return tf.ragged.map_flat_values(of, ids)

    def texts(self, ids: Tensor, lengths: Tensor | None) -> Tensor:
        """A string for each row of padded ids."""
        rows = tf.RaggedTensor.from_tensor(ids, lengths)
        if isinstance(self.split, Pieces):
            own = [self.split.id_of.get(piece, 0) for piece in ["", "", *self.vocabulary]]
            return self.split.tokenizer.detokenize(rows.with_values(tf.gather(own, rows.values)))
        return tf.strings.reduce_join(self.words(rows), axis=1, separator=separator(self.split))

    def compute_output_spec(self, strings: Tensor) -> Tensor:
        return keras.KerasTensor((*strings.shape, *[None] * self.takes_texts), "int32")

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        """Spares users Keras's warning about a layer that they never made."""

    def get_config(self) -> Config:
        own = {"vocabulary": list(self.vocabulary), "takes_texts": self.takes_texts}
        split = keras.saving.serialize_keras_object(self.split)
        return {**super().get_config(), **own, "split": split}

    @classmethod
    def from_config(cls, config: Config) -> TokenIds:
        return cls(**{**config, "split": keras.saving.deserialize_keras_object(config["split"])})


@serializable
class FormIds(TokenIds):
    """A `FormReader` for tensors."""

    def __init__(self, vocabulary: Sequence[str], *args: Any, **kwargs: Any):
        affixes = TokenIds(FormReader(Vocabulary(vocabulary)).affixes.tokens, name="affixes")
        super().__init__(vocabulary, *args, **kwargs)
        self.affixes = affixes

    def ids(self, tokens: Tensor) -> Tensor:
        marked = tf.strings.join([MARGIN, self.respelled(tokens)])
        affixes = [tf.strings.substr(marked, *affix, unit="UTF8_CHAR") for affix in AFFIXES]
        return tf.concat([super().ids(tokens)[..., None], self.affixes(tf.stack(affixes, -1))], -1)

    def compute_output_spec(self, strings: Tensor) -> Tensor:
        return keras.KerasTensor((*strings.shape, *FormReader.shape), "int32")


def in_the_graph(reader: Reader, takes_texts: bool, name: str) -> TokenIds:
    kind = FormIds if isinstance(reader, FormReader) else TokenIds
    return kind(reader.vocabulary.tokens, reader.split, takes_texts, name=name)


class TreeWordIds(keras.Layer):
    """`TreeWords` for a flat tensor of strings."""

    def __init__(self, words: TreeWords):
        super().__init__(name="word_ids")
        self.trained = TokenIds(words.trained.tokens, "words" if words.typed else "whitespace")
        self.pretrained = words.pretrained and TokenIds(words.pretrained.tokens)
        self.buckets, self.built = words.buckets, True

    def call(self, tokens: Tensor) -> dict[str, Tensor]:
        found = {"ids": self.trained.ids(tokens)}
        if self.trained.split == "words":
            tokens = self.trained.respelled(tokens)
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
