"""A model's steps on a back end whose gradients are all dense."""

from typing import Any

import keras


class Steps(keras.Model):
    clip_norm: float | None
    _num_replicas = 1

    def train_step(self, *arguments: Any) -> Any:
        """Keras's step, with the model's limit lent to an optimizer that has none."""
        optimizer: Any = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        own = optimizer.global_clipnorm
        if not (own or optimizer.clipnorm or optimizer.clipvalue):
            optimizer.global_clipnorm = self.clip_norm
        try:
            return super().train_step(*arguments)
        finally:
            optimizer.global_clipnorm = own
