"""A parser, which gives typed text the trees that a tree model needs."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from keras_slstm._arguments import require_whole
from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.cells import BasicLSTMCell, SequenceCell
from keras_slstm.datasets.labels import UNLABELLED
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.datasets.tensors import checked_trees
from keras_slstm.models._batching import batched_dataset
from keras_slstm.models._cells import sequence_template
from keras_slstm.models._from_options import arguments
from keras_slstm.models._parses import CLOSERS, STOPS, joined_parses, part_starts
from keras_slstm.models._plain_data import Field
from keras_slstm.models._span_network import SpanNetwork
from keras_slstm.models.text_model import TextModel
from keras_slstm.pretrained import WordVectors
from keras_slstm.text.splitting import text_list
from keras_slstm.text.vocabulary import known_tokens
from keras_slstm.trees import Tree
from keras_slstm.trees.spans import spans_of
from keras_slstm.trees.tree import trusted_tree


@serializable
class TreeParser(TextModel):
    """Learns unlabelled binary bracketings from constituency trees, and parses typed text.

    Args:
        vocabulary: The known words. It also reads each word's first letter and last three.
        cell: A template for each layer and direction. By default,
            `BasicLSTMCell(128, recurrent_dropout=0.1)`.
        embedding_dim: The width of a word's vector.
        dropout: The rate between layers.
        word_dropout: The share of words read as unknown in training.
        num_layers: The number of stacked layers, each of which reads both ways.
        max_words: A longer text is parsed a sentence at a time, and a longer sentence this many
            words at a time. The parts are joined from left to right.
        clip_norm: The limit on the gradient's norm, unless the optimizer has its own.
        dtype: The dtype policy. By default, the cell's.
        vectors: Pretrained `WordVectors`, a projection of which is added to the trained ones.
            Their words need not be in `vocabulary`.
        train_vectors: Whether `vectors` go on training.

    Call arguments:
        inputs: `[batch, words]` tokens, ragged or padded with `""`.

    Returns:
        `[batch, words, 2 * max_words - 1]` logits, over the distance to the far end of the widest
        span that each word begins or ends.

    Examples:
        >>> tree = ks.Tree.from_brackets("(S (NP (D the) (N dog)) (V barks))")
        >>> model = ks.TreeParser(tree.words, ks.BasicLSTMCell(8), embedding_dim=8, num_layers=1)
        >>> batches = model.make_dataset([tree] * 200)
        >>> model.compile(ks.LazyAdam(0.05))
        >>> history = model.fit(batches, epochs=4, shuffle=False, verbose=0)
        >>> model.parse(["The dog barks"])[0].to_brackets(missing_label="X")
        '(X (X (X The) (X dog)) (X barks))'
    """

    def __init__(
        self,
        vocabulary: Iterable[str],
        cell: SequenceCell | None = None,
        embedding_dim: int = 100,
        dropout: float = 0.2,
        word_dropout: float = 0.3,
        num_layers: int = 2,
        max_words: int = 64,
        clip_norm: float | None = 1.0,
        dtype: Any = None,
        name: str | None = None,
        trainable: bool = True,
        vectors: WordVectors | None = None,
        train_vectors: bool = False,
    ):
        require_whole(1, embedding_dim=embedding_dim, num_layers=num_layers)
        require_whole(2, max_words=max_words)
        vocabulary = tuple(known_tokens(vocabulary))
        cell = BasicLSTMCell(128, recurrent_dropout=0.1) if cell is None else cell
        cell = sequence_template(cell, 128, dtype)
        options = arguments(locals())

        fields = [Field("tokens", "string", (None,), ragged=True)]
        super().__init__(fields, SpanNetwork, options, scored="tokens")
        self.vocabulary, self.max_words = vocabulary, max_words

    def make_dataset(
        self,
        trees: Iterable[Tree],
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
    ) -> Any:
        """Ragged batches of `(words, labels)`. If shuffled, a batch holds trees of like length.

        A node with more than two children is learned as `Tree.binarize()` groups them.
        """
        words, spans = _words_and_spans(tree.binarize() for tree in checked_trees(trees))
        parts = self._parts(words)
        part_of = np.arange(len(parts)).repeat(parts.row_lengths())
        labels = np.full(len(words.values), UNLABELLED, "int32")
        pairs = [
            (offset + start, offset + end - 1)
            for offset, own in zip(words.row_splits.tolist(), spans, strict=False)
            for start, end in own
        ]
        firsts, lasts = np.array(pairs, int).reshape(-1, 2).T
        is_inside = part_of[firsts] == part_of[lasts]
        firsts, lasts = firsts[is_inside], lasts[is_inside]
        # Each word keeps its widest span.
        onward, back = np.zeros((2, len(labels)), int)
        np.maximum.at(onward, firsts, lasts - firsts)
        np.maximum.at(back, lasts, lasts - firsts)
        np.copyto(labels, onward - back + self.max_words - 1, "unsafe", where=onward != back)
        columns = parts, parts.with_values(labels)
        return batched_dataset(columns, parts.row_lengths(), batch_size, shuffle, seed)

    def parse(self, texts: Iterable[str], batch_size: int = 256) -> list[Tree]:
        """Returns a binary tree without labels over all the tokens of each text.

        Raises:
            ValueError: If a text holds no token.
        """
        rows = self._network.reader.tokens(text_list(texts))
        if [] in rows:
            raise ValueError(f"`texts[{rows.index([])}]` holds no words, so it has no tree.")
        return self._parsed(Ragged.from_lists(rows, object), batch_size)

    def bracket_f1(self, trees: Iterable[Tree], batch_size: int = 256) -> float:
        """The F1, from 0 to 1, of all the spans that it finds over these trees' own words.

        Spans of one word and of a whole sentence do not count.
        """
        words, given = _words_and_spans(checked_trees(trees))
        right = total = 0
        for parse, expected in zip(self._parsed(words, batch_size), given, strict=True):
            whole = {(0, len(parse.words))}
            found, expected = spans_of(parse) - whole, expected - whole
            right, total = right + len(found & expected), total + len(found) + len(expected)
        if not total:
            raise ValueError("There is no span to score: no tree has more than two words.")
        return 2 * right / total

    def _parts(self, words: Ragged) -> Ragged:
        stops, closers = (
            np.fromiter(map(marks.__contains__, words.values), bool) for marks in (STOPS, CLOSERS)
        )
        starts = part_starts(words.row_splits, stops, closers, self.max_words)
        return Ragged(words.values, np.append(starts, len(stops)))

    def _parsed(self, words: Ragged, batch_size: int) -> list[Tree]:
        if not len(words):
            return []

        def spans(ids: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
            found = np.stack(self._run(self._spans, ids, lengths), -1)
            return [row[:length] for row, length in zip(found, lengths, strict=True)]

        parts = self._parts(words)
        ids = parts.with_values(self._network.reader.ids(parts.values))
        found = np.concatenate(self._in_batches(spans, ids, batch_size))
        nodes = joined_parses(words.row_splits, parts.row_splits, *found.T)
        is_leaf = nodes.ends - nodes.starts == 1
        tokens = np.where(is_leaf, words.values[nodes.starts], "").tolist()
        children = [
            () if leaf else tuple(pair)
            for leaf, pair in zip(is_leaf.tolist(), nodes.children.tolist(), strict=True)
        ]
        return [
            trusted_tree(tokens[start:end], children[start:end], [None] * (end - start))
            for start, end in pairwise(nodes.splits.tolist())
        ]

    def _spans(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self._network.spans(ids, lengths)


def _words_and_spans(trees: Iterable[Tree]) -> tuple[Ragged, Sequence[set[tuple[int, int]]]]:
    words, spans = [], []
    for index, tree in enumerate(trees):
        words.append(tree.words)
        try:
            spans.append(spans_of(tree))
        except ValueError as error:
            raise ValueError(f"A parser cannot use tree {index}: {error}.") from None
        if not words[-1]:
            raise ValueError(f"A parser cannot use tree {index}: it has no words.")
    return Ragged.from_lists(words, object), spans
