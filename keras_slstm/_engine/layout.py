"""How tensors are cut into a piece for each turn of a loop, and joined again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor


@dataclass
class Layout:
    """With `lengths`, a turn takes so many rows of each input. Without, turn `t` takes row `t`."""

    lengths: Sequence[Tensor] | None
    size: Tensor

    @classmethod
    def of(cls, inputs: Sequence[Tensor], lengths: Sequence[Tensor] | None) -> "Layout":
        """Each loop makes its own: XLA needs the size to come from a shape that it can see."""
        return cls(lengths, tf.shape(lengths[0] if lengths else inputs[0])[0])

    def state_spec(self, state: Tensor) -> tf.TensorSpec:
        return self.piece_spec(state) if self.lengths else tf.TensorSpec(state.shape, state.dtype)

    def piece_spec(self, values: Tensor) -> tf.TensorSpec:
        rest = values.shape[1:]
        return tf.TensorSpec([None, *rest] if self.lengths else rest, values.dtype)

    def array(self, piece: Any) -> tf.TensorArray:
        return tf.TensorArray(
            piece.dtype,
            self.size,
            element_shape=piece.shape,
            infer_shape=False,
            clear_after_read=False,
        )

    def cut(self, values: Tensor, lengths: Tensor | None) -> tf.TensorArray:
        array = self.array(self.piece_spec(values))
        return array.split(values, lengths) if self.lengths else array.unstack(values)

    def cut_inputs(self, inputs: list[Tensor]) -> list[tf.TensorArray]:
        return list(map(self.cut, inputs, self.lengths or [None] * len(inputs)))

    def join(self, array: tf.TensorArray) -> Tensor:
        joined = array.concat() if self.lengths else array.stack()
        joined.set_shape([None, *array.element_shape[1 if self.lengths else 0 :]])
        return joined
