"""A model whose steps and figures do not depend on how the data is cut."""

from collections.abc import Callable
from typing import Any

import keras

from keras_slstm._arguments import by_name
from keras_slstm._backend import backend
from keras_slstm._backend.base import first_tensor
from keras_slstm._engine.rows import row_lengths
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.training._class_weights import weighted
from keras_slstm.training._directions import Directions
from keras_slstm.training._loss_logs import LossLogs, listening
from keras_slstm.training._whole_batch import over_the_whole_batch
from keras_slstm.training.losses import NodeCrossentropy

Steps: Any = backend.steps()


@serializable
class DistributedModel(Steps):
    """A functional `keras.Model` that trains alike however its batches are cut.

    Use it as `DistributedModel(inputs, outputs)`; under `tf.distribute`, inside the strategy's
    scope. Several replicas then give the weights that one would, even when their shares of a batch
    differ. It logs `NodeCrossentropy` as a mean over all nodes, and takes `class_weight` for them.
    On JAX, a batch that is refused leaves its weights as they were. The built-in models are of this
    class.

    Args:
        *args, **kwargs: Those of `keras.Model`, such as `inputs` and `outputs`.

    Examples:
        >>> x = keras.Input((3,))
        >>> model = ks.DistributedModel(x, keras.layers.Dense(2)(x))
        >>> model.compile("adam", ks.NodeCrossentropy())
        >>> loss = model.train_on_batch(np.ones((4, 3)), np.array([0, 1, 1, -1]))
    """

    #: The limit on the gradient's norm, unless the optimizer has its own.
    clip_norm: float | None = None
    train_function: Callable | None
    _loss_logs = LossLogs()

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if self._num_replicas > 1:
            loss = keras.tree.map_structure(over_the_whole_batch, loss)
        super().compile(optimizer, loss, *args, **kwargs)
        self._loss_logs = LossLogs()

    def get_compile_config(self) -> Config:
        config = super().get_compile_config()
        return config and _portable(config)

    def compile_from_config(self, config: Config) -> None:
        """Without this, Keras reloads a model that has its own `compile` with no optimizer."""
        self.compile(**keras.saving.deserialize_keras_object(_portable(config)))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        arguments = by_name(keras.Model.fit, args, kwargs)
        callbacks = arguments.get("callbacks")
        if callbacks and hasattr(self, "output_names") and isinstance(callbacks, list | tuple):
            arguments["callbacks"] = [Directions(list(callbacks)), *callbacks]
        class_weight: Any = arguments.get("class_weight")
        if not self._weighs_nodes(class_weight):
            return super().fit(**arguments)
        # In the step, the weights reach any source of batches, and not the validation.
        step, usual, self.train_function = self.train_step, self.train_function, None
        self.__dict__["train_step"] = lambda *x: step(*x[:-1], weighted(x[-1], class_weight))
        try:
            return super().fit(**{**arguments, "class_weight": None})
        finally:
            del self.__dict__["train_step"]
            self.train_function = usual

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """As in Keras."""
        if self._weighs_nodes(class_weight):
            x, y, sample_weight = weighted((x, y, sample_weight), class_weight)
            class_weight = None
        return super().train_on_batch(x, y, sample_weight, class_weight, *args, **kwargs)

    def _node_losses(self) -> list[bool]:
        """For each compiled loss, whether it takes class ids with −1 for none."""
        losses = keras.tree.flatten(getattr(self, "loss", None))
        return [isinstance(loss, NodeCrossentropy) for loss in losses if loss]

    def _weighs_nodes(self, class_weight: Any) -> bool:
        on_nodes = self._node_losses() if class_weight else []
        if any(on_nodes) and not all(on_nodes):
            raise ValueError(
                "`class_weight` needs NodeCrossentropy on every output. Give sample weights."
            )
        return any(on_nodes)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        with listening() as reports:
            loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        if reports:
            self._loss_logs.update(
                self._compile_loss._flat_losses, reports, _count_rows(y_pred if x is None else x)
            )
        return loss

    def get_metrics_result(self) -> Config:
        return self._loss_logs.corrected(super().get_metrics_result())

    @property
    def metrics_variables(self) -> list[keras.Variable]:
        return [*super().metrics_variables, *self._loss_logs.variables]

    def reset_metrics(self) -> None:
        super().reset_metrics()
        self._loss_logs.reset()


def _portable(config: Config) -> Config:
    """Keras saves what `jit_compile="auto"` came to, which suits only one back end."""
    return config if keras.config.backend() == "tensorflow" else {**config, "jit_compile": "auto"}


def _count_rows(batch: Any) -> Tensor:
    first = first_tensor(batch)
    return keras.ops.shape(row_lengths(first) if backend.is_ragged(first) else first)[0]
