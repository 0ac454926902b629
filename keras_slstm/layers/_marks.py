"""What Keras attaches to a tensor: its mask, and the logits from which a softmax made it."""

from collections.abc import Callable
from contextlib import suppress

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor

LOGITS = "_keras_logits"


def rearranged(values: Tensor, arrange: Callable[[Tensor], Tensor], with_mask: bool) -> Tensor:
    """`arrange(values)`, with its logits, and perhaps its mask, arranged in the same way."""
    result = arrange(values)
    if (logits := getattr(values, LOGITS, None)) is not None:
        with suppress(AttributeError):  # JAX's traced tensors take no attribute.
            setattr(result, LOGITS, arrange(logits))
    if with_mask and (mask := backend.mask_of(values)) is not None:
        backend.set_mask(result, arrange(mask))
    return result
