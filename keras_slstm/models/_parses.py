"""From long texts to the parts that a parser reads, and from their spans to one tree for each text.

All of a batch's words lie end to end. The arrays are NumPy's, or in a graph, tensors.
"""

from typing import NamedTuple

from keras_slstm._engine.sizes import library_for
from keras_slstm._typing import Tensor

STOPS = (".", "!", "?", "。", "！", "？")
CLOSERS = ("”", "'", ")", "]", "''", "-RRB-", "-RSB-")


def part_starts(splits: Tensor, stops: Tensor, closers: Tensor, max_words: int) -> Tensor:
    """The first word of each part: a text of up to `max_words`, or else its sentences.

    Args:
        splits: Where each text begins, and where the last ends. No text is empty.
        stops, closers: Which words are among `STOPS` and `CLOSERS`.
    """
    xp = library_for(stops)
    places = xp.arange(xp.shape(stops)[0], dtype="int32")
    texts = _texts_of(splits, places)

    def earlier(flags: Tensor, count: int) -> Tensor:
        return xp.take(flags, xp.maximum(places - count, 0))

    follows_a_stop = earlier(stops, 1) | (earlier(closers, 1) & earlier(stops, 2))
    is_long = xp.take(splits[1:] - splits[:-1], texts) > max_words
    opens = xp.equal(places, xp.take(splits, texts)) | (
        is_long & follows_a_stop & ~stops & ~closers
    )
    sentence_starts = xp.take(xp.nonzero(opens)[0], xp.cumsum(opens, dtype="int32") - 1)
    return xp.nonzero(xp.equal((places - sentence_starts) % max_words, 0))[0]


class Parses(NamedTuple):
    """The nodes of binary trees, end to end and in post-order."""

    #: The words under each node.
    starts: Tensor
    ends: Tensor
    #: Each node's children, counted within its tree. Nonsense for a leaf.
    children: Tensor
    splits: Tensor


def joined_parses(splits: Tensor, parts: Tensor, starts: Tensor, ends: Tensor) -> Parses:
    """Joins each text's parts from left to right.

    Args:
        splits, parts: Where each text and each part begins, and where the last ends.
        starts, ends: For each word, what `best_spans` found within its part.
    """
    xp = library_for(starts)
    places = xp.arange(xp.shape(starts)[0], dtype="int32")
    texts = _texts_of(splits, places)
    text_starts, offsets = xp.take(splits, texts), xp.take(parts, _texts_of(parts, places))
    starts = xp.where(xp.equal(places, offsets), text_starts, starts + offsets)
    # Every word is a leaf, and one node splits before each but a text's first.
    inner = xp.nonzero(places > text_starts)[0]
    starts = xp.concatenate([places, xp.take(starts, inner)])
    ends = xp.concatenate([places + 1, xp.take(ends + offsets, inner)])
    order = xp.argsort(xp.array(ends, "int64") * 2**31 - xp.array(starts, "int64"))
    starts, ends = xp.take(starts, order), xp.take(ends, order)

    node_splits = 2 * splits - xp.arange(xp.shape(splits)[0], dtype="int32")
    nodes = xp.arange(xp.shape(starts)[0], dtype="int32")
    right_words = xp.take(ends - starts, xp.maximum(nodes - 1, 0))
    own = nodes - xp.take(node_splits, xp.take(texts, starts))
    return Parses(starts, ends, xp.stack([own - 2 * right_words, own - 1], 1), node_splits)


def _texts_of(splits: Tensor, places: Tensor) -> Tensor:
    return library_for(places).searchsorted(splits, places, side="right") - 1
