"""Cells as users might write them."""

import keras
from keras import ops

import keras_slstm as ks


class Awkward:
    """Sub-layers that nobody builds, a plain weight, a kernel used twice, and a slice of one."""

    num_gates = 2

    def __init__(self, units, rate=0.0, **kwargs):
        super().__init__(units, **kwargs)
        self.dense = keras.layers.Dense(units, dtype=self.dtype_policy)
        self.norm = keras.layers.LayerNormalization(dtype=self.dtype_policy)
        self.noise = keras.layers.Dropout(rate, seed=1, dtype=self.dtype_policy)
        self.gain = self.add_weight((units,), name="gain")

    def project(self, x):
        return tuple(ops.split(super().project(x), 2, axis=1))

    def mix(self, x, h, linear):
        wide = ops.tanh(linear(h, self.recurrent_kernel))
        again = linear(wide[:, : h.shape[1]], self.recurrent_kernel)[:, : self.units]
        sliced = linear(h, self.recurrent_kernel[:, : self.units])
        return [
            ops.tanh(x[0] * self.norm(self.dense(again)) + self.noise(sliced + x[1]) * self.gain)
        ]


class AwkwardSequenceCell(Awkward, ks.SequenceCell):
    def step(self, x, states, linear):
        return self.mix(x, states[0], linear)


class AwkwardTreeCell(Awkward, ks.TreeCell):
    def step(self, x, children, linear):
        (h,) = children.states
        return self.mix(x, h if self.arity else children.sum(h), linear)
