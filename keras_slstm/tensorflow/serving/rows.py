"""Setting bad rows aside, so that they cannot fail the rest of a batch."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor

#: For each cause, which rows have it. A row is told the first of its causes.
Faults = Mapping[str, Tensor]


class Rows:
    """The rows of a request that are still good, and the cause for each of the others."""

    def __init__(self, batch: Tensor):
        self._errors = tf.fill(tf.shape(batch), "")
        self._good = tf.range(tf.size(batch))

    def keep(self, values: Any, faults: Faults) -> Any:
        """`values`, which have a row for each good row, less those that have `faults`."""
        flags = tf.stack([*faults.values(), tf.ones_like(self._good, tf.bool)])
        first = tf.argmax(flags, axis=0, output_type=tf.int32)
        causes = tf.gather([*faults, ""], first)
        self._errors = tf.tensor_scatter_nd_update(self._errors, self._good[:, None], causes)
        kept = tf.where(tf.equal(first, len(faults)))[:, 0]
        self._good = tf.gather(self._good, kept)
        return tf.nest.map_structure(lambda rows: tf.gather(rows, kept), values)

    def answer(self, **outputs: Tensor) -> dict[str, Tensor]:
        """Outputs for every row, with `error`. A bad row gets −1, zeros or an empty string."""
        count = tf.size(self._good)
        sources = tf.tensor_scatter_nd_update(
            tf.fill(tf.shape(self._errors), count), self._good[:, None], tf.range(count)
        )

        def for_every_row(values: Tensor) -> Tensor:
            blank = "" if values.dtype == tf.string else -1 if values.dtype.is_integer else 0
            after = [[0, 1]] + [[0, 0]] * (values.shape.rank - 1)
            return tf.gather(tf.pad(values, after, constant_values=blank), sources)

        return {**tf.nest.map_structure(for_every_row, outputs), "error": self._errors}
