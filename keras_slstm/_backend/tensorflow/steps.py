"""A model's steps under `tf.distribute`, with sparse gradients and ragged batches."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_slstm._backend.base import first_tensor
from keras_slstm._backend.tensorflow.gradients import clipped_for, count_replicas
from keras_slstm._typing import Config


class Steps(keras.Model):
    clip_norm: float | None

    @property
    def _num_replicas(self) -> int:
        return self.distribute_strategy.num_replicas_in_sync

    def train_step(self, data: Any) -> Config:
        with tf.variable_creator_scope(_outside_the_trace):
            return self._reducible(self._train(data))

    def test_step(self, data: Any) -> Config:
        with tf.variable_creator_scope(_outside_the_trace):
            return self._reducible(super().test_step(data))

    def _train(self, data: Any) -> Config:
        """Keras's step, with the gradient clipped after the replicas' shares are added."""
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            y_pred = self(x, training=True)
            loss = self._compute_loss(x, y, y_pred, sample_weight, training=True)
            scaled = self.optimizer.scale_loss(loss)
        self._loss_tracker.update_state(loss * count_replicas(), tf.shape(first_tensor(x))[0])
        weights = self.trainable_weights
        gradients = tape.gradient(scaled, weights)
        # Keras's float8 layers send their scales in place of gradients.
        true = [
            index
            for index, weight in enumerate(weights)
            if gradients[index] is not None and not weight.overwrite_with_gradient
        ]
        shorter = clipped_for(self.optimizer, [gradients[index] for index in true], self.clip_norm)
        for index, gradient in zip(true, shorter, strict=True):
            gradients[index] = gradient
        if weights:
            self.optimizer.apply_gradients(zip(gradients, weights, strict=True))
        return self.compute_metrics(x, y, y_pred, sample_weight)

    def _reducible(self, logs: Config) -> Config:
        """Across workers, Keras takes the mean of each log along an axis that scalars lack."""
        strategy = self.distribute_strategy
        replicas = strategy.num_replicas_in_sync
        if replicas == 1 or replicas == len(strategy.extended.worker_devices):
            return logs
        return {name: value[None] for name, value in logs.items()}

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Builds from one replica's batch. Keras averages them all, which ragged ones refuse."""
        if iterator is not None and self._distribute_strategy is not None:
            *_, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
            iterator = None
        super()._maybe_symbolic_build(iterator, data_batch)


def _outside_the_trace(create: Callable, **options: Any) -> tf.Variable:
    """A `tf.function` that sees a variable made, as for a slot or a metric, traces all again."""
    if tf.distribute.has_strategy() or tf.is_symbolic_tensor(options["initial_value"]):
        return create(**options)
    # The public class would ask the trace to make it after all.
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable

    with tf.init_scope():
        return ResourceVariable(**options)
