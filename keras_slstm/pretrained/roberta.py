"""Word vectors from a RoBERTa encoder, through KerasHub."""

from collections.abc import Iterable, Sequence

import keras
import numpy as np

from keras_slstm.pretrained.encoder import PretrainedEncoder, loaded
from keras_slstm.pretrained.word_vectors import WordVectors
from keras_slstm.text.penn import unescaped
from keras_slstm.trees import Tree

# The byte-pair vocabulary marks a piece that follows a space with this letter.
_WORD_START = "Ġ"


class RobertaVectors:
    """Static and contextual vectors for whole words: the mean over each word's pieces.

    Args:
        preset: A KerasHub preset, a Hugging Face name after `hf://`, or a folder.

    Examples:
        >>> tree = ks.Tree.from_brackets("(0 (1 not) (1 good))")
        >>> ks.RobertaVectors().contextual([tree])[0].shape
        (3, 768)
    """

    def __init__(self, preset: str = "hf://FacebookAI/roberta-base"):
        self._backbone, self._tokenizer = self._parts = loaded(preset)

    def static(self, words: Iterable[str] = ()) -> WordVectors:
        """Rows of the embedding table for `words`, and for every word that is a single piece."""
        single = [
            piece[1:]
            for piece in self._tokenizer.get_vocabulary()
            if piece.startswith(_WORD_START) and piece[1:].isascii() and piece[1:].isalpha()
        ]
        pieces = PretrainedEncoder(self._parts).pieces_of_words(
            [*sorted(single), *map(unescaped, words)]
        )
        table = keras.ops.convert_to_numpy(self._backbone.token_embedding.embeddings)
        return WordVectors(tuple(pieces), np.stack([table[ids].mean(0) for ids in pieces.values()]))

    def contextual(
        self, trees: Sequence[Tree], layers: Iterable[int] = range(7, 12), batch_size: int = 32
    ) -> list[np.ndarray]:
        """For each tree, `[nodes, dim]` features: each word in its sentence, and zeros elsewhere.

        Args:
            trees: Trees whose sentences fit the encoder, which is 512 pieces for RoBERTa.
            layers: The Transformer layers to average, counted from 1.
            batch_size: Sentences encoded at a time.
        """
        return PretrainedEncoder(self._parts, layers).features(trees, batch_size)
