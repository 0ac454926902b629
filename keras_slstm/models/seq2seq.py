"""The translation model."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._arguments import require_not_negative, require_whole
from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.cells import SequenceCell
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.decoding import beam_search
from keras_slstm.models._batching import batched_dataset
from keras_slstm.models._cells import sequence_template
from keras_slstm.models._encoder_decoder import EncoderDecoder
from keras_slstm.models._from_options import arguments
from keras_slstm.models._plain_data import Field
from keras_slstm.models._preprocessors import ids_of_texts
from keras_slstm.models.text_model import TextModel
from keras_slstm.models.token_objectives import token_metrics
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.building import checked_vocabulary
from keras_slstm.text.splitting import checked_split, text_list
from keras_slstm.text.vocabulary import END_ID, NEVER_WRITTEN, START_ID

_SIDES = ("source", "target")


@serializable
class Seq2Seq(TextModel):
    """An encoder and a decoder, plain (Sutskever et al. 2014) or with attention.

    It takes `{"source", "target"}` tokens, ragged or padded with `""`, and returns logits over
    `output_tokens` for each target token and then for the end, ragged if the target is.

    Args:
        source_vocabulary: The known tokens of the source language.
        target_vocabulary: The tokens that it can write, at best with the commonest first.
        cell: A template for each layer and direction. By default, `BasicLSTMCell(256)`.
        attention: Whether each decoder layer attends to the source.
        embedding_dim: The width of a token's vector.
        dropout: The rate on what enters each layer.
        word_dropout: The share of tokens, on both sides, read as unknown in training.
        num_layers: The number of stacked layers in the encoder, and in the decoder.
        bidirectional: Whether the encoder also reads backwards.
        tie_embeddings: Whether the target embeddings are also the output weights.
        split: `"words"`, `"whitespace"`, `"character"` or a KerasHub tokenizer, for both sides, or
            a pair of these for the source and the target.
        clip_norm: The limit on the gradient's norm, unless the optimizer has its own.
        dtype: The dtype policy. By default, the cell's.
        vectors: Pretrained `WordVectors`, a projection of which is added to the trained ones.
            They are for the source, whose vocabulary need not hold their words.
        train_vectors: Whether `vectors` go on training.

    Call arguments:
        inputs: A dict of `"source"` and `"target"`, each `[batch, tokens]`, ragged or padded with
            `""`.

    Returns:
        Logits for each target token and for the end, `[batch, tokens + 1, classes]`.

    Examples:
        >>> model = ks.Seq2Seq(["yes", "no"], ["ja", "nein"], ks.FullGRUCell(16), embedding_dim=16)
        >>> batches = model.make_dataset(["yes", "no"] * 100, ["ja", "nein"] * 100)
        >>> model.compile(ks.LazyAdam(0.05))
        >>> history = model.fit(batches, epochs=8, shuffle=False, verbose=0)
        >>> model.translate(["no"], beam_width=2)
        ['nein']
    """

    def __init__(
        self,
        source_vocabulary: Iterable[str],
        target_vocabulary: Iterable[str],
        cell: SequenceCell | None = None,
        attention: bool = True,
        embedding_dim: int = 256,
        dropout: float = 0.2,
        word_dropout: float = 0.02,
        num_layers: int = 1,
        bidirectional: bool = True,
        tie_embeddings: bool = True,
        split: Any = ("words", "whitespace"),
        clip_norm: float | None = 1.0,
        dtype: Any = None,
        name: str | None = None,
        trainable: bool = True,
        vectors: WordVectors | None = None,
        train_vectors: bool = False,
    ):
        require_whole(1, embedding_dim=embedding_dim, num_layers=num_layers)
        split = tuple(split) if isinstance(split, list | tuple) else (split, split)
        if len(split) != len(_SIDES):
            raise ValueError(f"`split` must be one way to cut, or two. Received: {split!r}")
        split = tuple(map(checked_split, split))
        source_vocabulary = checked_vocabulary(source_vocabulary, split[0])
        target_vocabulary = checked_vocabulary(target_vocabulary, split[1])
        cell = sequence_template(cell, 256, dtype)
        options = arguments(locals())

        fields = [Field(side, "string", (None,), ragged=True) for side in _SIDES]
        super().__init__(fields, EncoderDecoder, options, scored="target", extra=1)
        self.source_vocabulary, self.target_vocabulary = source_vocabulary, target_vocabulary
        self.attention = attention

    @property
    def output_tokens(self) -> tuple[str, ...]:
        """The token of each logit: padding, unknown, start, end, and then the target vocabulary."""
        return tuple(self._network.words.ids.by_id)

    def _default_metrics(self) -> list[keras.Metric]:
        return token_metrics()

    def make_dataset(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
    ) -> Any:
        """Ragged batches of `({"source", "target"}, next ids)`, for teacher forcing.

        If shuffled, a batch holds pairs of like length.
        """
        readers = self.preprocessor.readers
        source, target = (
            Ragged.from_lists(readers[side].tokens(text_list(texts, f"{side}s")), object)
            for side, texts in zip(_SIDES, (sources, targets), strict=True)
        )
        if len(source) != len(target):
            raise ValueError(f"There are {len(source)} sources and {len(target)} targets.")
        readers["target"].require_same_cut(target.values)
        ids = np.insert(readers["target"].ids(target.values), target.row_splits[1:], END_ID)
        labels = Ragged.from_lengths(ids, target.row_lengths() + 1)

        columns = {"source": source, "target": target}, labels
        lengths = source.row_lengths() + target.row_lengths()
        return batched_dataset(columns, lengths, batch_size, shuffle, seed)

    def translate(
        self,
        texts: Iterable[str],
        beam_width: int = 4,
        length_penalty: float = 1.0,
        max_length: int | None = None,
        batch_size: int = 64,
    ) -> list[str]:
        """Returns the translation of each text. That of an empty text is empty.

        Args:
            beam_width: How many candidates to keep. One is greedy decoding.
            length_penalty: Candidates are compared by `log probability / length ** length_penalty`.
            max_length: The most tokens in a translation. By default, three times as many as its
                source has, and twenty more.
        """
        require_whole(1, beam_width=beam_width)
        require_not_negative(length_penalty=length_penalty)
        if max_length is not None:
            require_whole(0, max_length=max_length)
        source, target = self.preprocessor.readers.values()

        def translations(ids: np.ndarray, lengths: np.ndarray) -> list[str]:
            room = int(self.usual_max_length(ids.shape[1]) if max_length is None else max_length)
            limit = np.int32(-1 if max_length is None else max_length)
            settings = int(beam_width), np.float32(length_penalty), limit, room
            found = zip(*self._run(self._searched, ids, lengths, *settings), strict=True)
            return [target.text(row[:end]) for row, end in found]

        sources = ids_of_texts(text_list(texts), source)
        return self._in_batches(translations, sources, batch_size)

    def translate_in_graph(
        self,
        texts: Tensor,
        beam_width: Tensor = 4,
        length_penalty: Tensor = 1.0,
        max_length: Tensor = -1,
    ) -> Tensor:
        """In the graph: `string[batch]` texts to their translations.

        The options are those of `translate`, as numbers or scalar tensors, and are not checked.
        `max_length` may also hold a limit for each row, and −1 is the default limit.
        """
        ids, lengths = self._in_graph("source").of_texts(texts)
        found = self._searched(ids, lengths, beam_width, length_penalty, max_length)
        return self._in_graph("target").texts(*found)

    def _searched(
        self,
        ids: Tensor,
        lengths: Tensor,
        beam_width: Tensor,
        length_penalty: Tensor,
        max_length: Tensor,
        room: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The padded ids of the translations, and their lengths."""
        max_length = ops.cast(max_length, "int32")
        limits = ops.where(max_length < 0, self.usual_max_length(lengths), max_length)
        width = beam_width if isinstance(beam_width, int) else ops.cast(beam_width, "int32")
        memory, states = self._network.encode(ids)
        return beam_search(
            partial(self._network.step, memory, width),
            ops.zeros_like(lengths) + START_ID,
            states,
            END_ID,
            ops.where(lengths > 0, limits, 0),
            width,
            length_penalty,
            banned=NEVER_WRITTEN,
            room=room,
        )[:2]

    @staticmethod
    def usual_max_length(source_length: Tensor) -> Tensor:
        """The most tokens in a translation, unless `max_length` is given."""
        return 3 * source_length + 20

    def align(self, source: str, target: str) -> tuple[list[str], list[str], np.ndarray]:
        """Returns the tokens of both texts, and the top layer's `[target, source]` attention."""
        if not self.attention:
            raise ValueError("This model was made with attention=False.")
        sides = list(zip(self.preprocessor.readers.values(), (source, target), strict=True))
        columns, rows = (reader.tokens(text_list([text]))[0] for reader, text in sides)
        ids = (ids_of_texts(text_list([text]), reader).values[None] for reader, text in sides)
        _, weights = self._network.teacher_forced(*map(ops.array, ids))
        return columns, rows, ops.convert_to_numpy(weights)[0, : len(rows), : len(columns)]
