"""A loss that all replicas agree on."""

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor


def logged_alike(loss: Tensor) -> Tensor:
    """The replicas' mean loss, with the gradient of this one's own.

    Keras logs a mean weighted by the replicas' rows, which would count their shares twice.
    """
    if backend.count_replicas() == 1:
        return loss
    own = ops.stop_gradient(loss)
    return loss + (backend.mean_over_replicas(own) - own)
