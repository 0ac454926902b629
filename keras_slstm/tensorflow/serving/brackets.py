"""`Tree.from_brackets` for a batch of strings, in TensorFlow ops and with no loop."""

import tensorflow as tf

from keras_slstm._engine.rows import count_each, run_ids
from keras_slstm._typing import Tensor
from keras_slstm.tensorflow.serving.rows import Faults
from keras_slstm.trees.bracket_parser import SPACE

_WIDE_SPACE = r"[\p{Z}\x{85}]"
_LABEL_AFTER_SPACE = rf"(?s).*\( [{SPACE}]*[^(){SPACE}].*"


class Brackets:
    """Strings cut into their items: brackets, labels and words."""

    def __init__(self, texts: Tensor):
        self._texts = texts
        items = tf.strings.split(tf.strings.regex_replace(texts, "[()]", r" \0 "))
        self._items, splits = items.values, tf.cast(items.row_splits, tf.int32)
        self._rows, positions = run_ids(splits[1:], splits[-1]), tf.range(splits[-1])
        self._first = tf.equal(positions, tf.gather(splits, self._rows))
        self._last = tf.equal(positions + 1, tf.gather(splits[1:], self._rows))

        self._opens, self._closes = tf.equal(self._items, "("), tf.equal(self._items, ")")
        atoms = ~(self._opens | self._closes)
        self._labels = atoms & _moved(self._opens, 1) & ~self._first
        words = atoms & ~self._labels
        # "(label word)" is one node. Any other word is a node of its own.
        self._leaf_words = words & _moved(self._labels, 1) & _moved(self._closes, -1)
        self._bare_words = words & ~self._leaf_words

        running = _splits_from(tf.cast(self._opens, tf.int32) - tf.cast(self._closes, tf.int32))
        #: How many brackets are open after each item.
        self._depths = running[1:] - tf.gather(running, tf.gather(splits, self._rows))
        unlabelled = self._opens & _moved(self._opens, -1)
        top_nodes = self._count((self._closes | self._bare_words) & tf.equal(self._depths, 1))
        wrapped = self._any(unlabelled & self._first) & tf.equal(top_nodes, 1)
        self._wrapper = tf.gather(wrapped, self._rows) & (self._first | self._last)
        self._unlabelled = unlabelled & ~self._wrapper

    def faults(self) -> Faults:
        opens, depths = self._opens, self._depths
        has_wide_space = tf.strings.regex_full_match(self._items, f".*{_WIDE_SPACE}.*")
        is_wide_space = tf.strings.regex_full_match(self._items, f"{_WIDE_SPACE}+")
        return {
            "the text holds no tree": ~self._any(self._first),
            "the tree has an extra ')'": self._any(depths < 0),
            "there is text outside the tree": self._any(~opens & ~self._closes & (depths < 1)),
            "the text holds more than one tree": self._any(opens & ~self._first & (depths < 2)),
            "the tree has an unclosed '('": self._any(self._last & (depths > 0)),
            "'()' is an empty bracket; as words, write '(' and ')' as -LRB- and -RRB-": self._any(
                opens & _moved(self._closes, -1)
            ),
            "a space that is not a plain one is in a label or between nodes": self._any(
                (self._labels & has_wide_space) | (self._bare_words & is_wide_space)
            ),
            "it is unclear whether the text after '( ' is a label or a word": (
                self._any(self._unlabelled)
                & tf.strings.regex_full_match(self._texts, _LABEL_AFTER_SPACE)
            ),
        }

    def trees(self) -> dict[str, tf.RaggedTensor]:
        """`"tokens"` and `"children"`, in post-order. A row with a fault gives nonsense."""
        ends = tf.where((self._closes | self._bare_words) & ~self._wrapper)[:, 0]
        count = tf.size(ends)
        word_before = tf.where(_moved(self._leaf_words, 1), _moved(self._items, 1), "")
        tokens = tf.gather(tf.where(self._bare_words, self._items, word_before), ends)
        rows, nodes = tf.gather(self._rows, ends), tf.range(count)
        splits = _splits_from(count_each(rows, tf.size(self._texts)))

        # A node's parent is the next node to end one level further out.
        stride = tf.cast(count, tf.int64)
        keys = tf.cast(tf.gather(self._depths, ends), tf.int64) * stride + tf.cast(nodes, tf.int64)
        by_key = tf.argsort(keys)
        found = tf.searchsorted(tf.gather(keys, by_key), keys - stride)
        parents = tf.gather(by_key, tf.minimum(found, count - 1))
        is_root = tf.equal(nodes + 1, tf.gather(splits[1:], rows))
        # In a row with a fault, the search may end in another row, which must not gain a child.
        strays = tf.not_equal(tf.gather(rows, parents), rows)
        parents = tf.where(is_root | strays, count, parents)

        counts = count_each(parents, count + 1)[:-1]
        children = tf.argsort(parents, stable=True)[: tf.reduce_sum(counts)]
        children -= tf.gather(splits, tf.gather(rows, children))
        lists = tf.RaggedTensor.from_row_lengths(children, counts, validate=False)
        return {
            name: tf.RaggedTensor.from_row_splits(values, splits, validate=False)
            for name, values in {"tokens": tokens, "children": lists}.items()
        }

    def _count(self, flags: Tensor) -> Tensor:
        return tf.math.unsorted_segment_sum(
            tf.cast(flags, tf.int32), self._rows, tf.size(self._texts)
        )

    def _any(self, flags: Tensor) -> Tensor:
        return self._count(flags) > 0


def _splits_from(lengths: Tensor) -> Tensor:
    return tf.concat([[0], tf.cumsum(lengths)], 0)


def _moved(values: Tensor, places: int) -> Tensor:
    """`values` one place later or earlier, with a blank in the place left open."""
    blank = tf.zeros([1], values.dtype)
    return tf.concat([blank, values], 0)[:-1] if places > 0 else tf.concat([values, blank], 0)[1:]
