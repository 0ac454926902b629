"""`TreeParser.parse` and `Tree.to_brackets` in the graph."""

import tensorflow as tf

from keras_slstm._engine.rows import count_each, run_ids
from keras_slstm._typing import Tensor
from keras_slstm.models import TreeParser
from keras_slstm.models._parses import CLOSERS, STOPS, joined_parses, part_starts
from keras_slstm.tensorflow.serving.groups import in_groups, like_sizes

# In words.
_SHORT, _MOST_AT_ONCE = 24, 1 << 13


class Parsed:
    """The trees of `[batch, (words)]` tokens, of which no row is empty."""

    def __init__(self, parser: TreeParser, words: tf.RaggedTensor):
        flat, splits = words.values, tf.cast(words.row_splits, tf.int32)
        stops, closers = (tf.reduce_any(flat[:, None] == marks, 1) for marks in (STOPS, CLOSERS))
        parts = tf.concat([part_starts(splits, stops, closers, parser.max_words), splits[-1:]], 0)
        ids = parser._in_graph("tokens").ids(flat)

        def spans(rows: dict[str, Tensor]) -> dict[str, Tensor]:
            own = rows["ids"][:, : tf.reduce_max(tf.concat([rows["lengths"], [0]], 0))]
            return {"spans": tf.stack(parser._spans(own, rows["lengths"]), -1)}

        lengths = parts[1:] - parts[:-1]
        padded = tf.RaggedTensor.from_row_splits(ids, parts, validate=False).to_tensor()
        keys = like_sizes(lengths, _SHORT, _MOST_AT_ONCE)
        found = in_groups(spans, {"ids": padded, "lengths": lengths}, keys)["spans"]
        found = tf.boolean_mask(found, tf.sequence_mask(lengths, tf.shape(found)[1]))
        self._nodes = nodes = joined_parses(splits, parts, *tf.unstack(found, 2, axis=1))
        self._is_leaf = tf.equal(nodes.ends - nodes.starts, 1)
        self._tokens = tf.where(self._is_leaf, tf.gather(flat, nodes.starts), "")

    def inputs(self) -> dict[str, tf.RaggedTensor]:
        children = tf.where(self._is_leaf[:, None], -1, self._nodes.children)
        return {"tokens": self._by_tree(self._tokens), "children": self._by_tree(children)}

    def brackets(self, labels: Tensor) -> Tensor:
        """Each tree as text, given an integer for each of all their nodes."""
        starts, ends = self._nodes.starts, self._nodes.ends
        words = tf.strings.regex_replace(self._tokens, r"\(", "-LRB-")
        words = tf.strings.regex_replace(words, r"\)", "-RRB-")
        # A leaf closes every node that ends with it.
        depths = tf.gather(count_each(ends, tf.size(ends) + 1), ends)
        most = tf.strings.reduce_join(tf.fill([tf.reduce_max(tf.pad(depths, [[0, 1]]))], ")"))
        closing = tf.strings.substr(most, 0 * depths, tf.where(self._is_leaf, depths, 0))
        spaces = tf.where(self._is_leaf, " ", "")
        items = tf.strings.join(["(", tf.strings.as_string(labels), spaces, words, closing])
        pre_order = tf.argsort(tf.cast(starts, tf.int64) * 2**31 - tf.cast(ends, tf.int64))
        splits = self._nodes.splits
        return tf.strings.unsorted_segment_join(
            tf.gather(items, pre_order), run_ids(splits[1:], splits[-1]), tf.size(splits) - 1, " "
        )

    def _by_tree(self, values: Tensor) -> tf.RaggedTensor:
        splits = tf.cast(self._nodes.splits, tf.int64)
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)
