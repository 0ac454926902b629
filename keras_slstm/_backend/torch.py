"""PyTorch, which runs op by op."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from itertools import batched
from typing import Any

import keras
import torch

from keras_slstm._backend.base import Backend, RowsUsed, is_embedding
from keras_slstm._typing import Tensor

# The gradient of one op takes time in the square of its number of results.
_MOST_PIECES = 256


class _PickedRows(RowsUsed):
    def __init__(self, gradient: Tensor):
        self._rows = torch.nonzero(gradient.abs().amax(1) != 0)[:, 0]
        super().__init__(gradient[self._rows])

    def read(self, variable: keras.Variable) -> Tensor:
        return variable.value[self._rows]

    def write(self, variable: keras.Variable, rows: Tensor) -> None:
        variable.value.data[self._rows] = rows.detach()


class Torch(Backend):
    def eagerly(self) -> AbstractContextManager:
        return torch.no_grad()

    def version(self, tensor: Tensor) -> Hashable:
        # A tensor can change in place, also through an array that shares its memory.
        digest = hashlib.sha1(tensor.cpu().contiguous().numpy(), usedforsecurity=False).digest()
        return tensor.shape, digest, torch.is_inference_mode_enabled()

    def take(self, values: Tensor, indices: Tensor) -> Tensor:
        rows = values.index_select(0, indices.reshape(-1))
        return rows.reshape(*indices.shape, *values.shape[1:])

    def segment_sum(self, values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        return values.new_zeros((int(count), *values.shape[1:])).index_add(0, ids, values)

    def argsort(self, keys: Tensor) -> Tensor:
        return torch.argsort(keys, stable=True).int()

    def true_places(self, flags: Tensor, room: Tensor) -> Tensor:
        return torch.nonzero(flags)[:, 0].int()

    def crossentropy(self, labels: Tensor, logits: Tensor, smoothing: float = 0.0) -> Tensor:
        return torch.nn.functional.cross_entropy(
            logits, labels.long(), reduction="none", label_smoothing=smoothing
        )

    def rows_used(self, gradient: Tensor, variable: keras.Variable) -> RowsUsed:
        return _PickedRows(gradient) if is_embedding(variable) else RowsUsed(gradient)

    def has_fused(self, kind: str, inputs: Tensor) -> bool:
        return len(inputs[0]) > 0 and inputs.device.type in ("cpu", "cuda")

    def fused(
        self, kind: str, inputs: Tensor, states: list[Tensor], weights: list[Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        start = [state[None].contiguous() for state in states]
        outputs, *last = getattr(torch, kind)(
            inputs.contiguous(),
            start if kind == "lstm" else start[0],
            [weight.t().contiguous() for weight in weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
        return [state[0] for state in last], outputs

    def split(self, values: Tensor, lengths: Any) -> Sequence[Tensor]:
        sizes = lengths.tolist() if torch.is_tensor(lengths) else lengths
        if len(sizes) <= _MOST_PIECES:
            return values.split(sizes)
        groups = list(batched(sizes, _MOST_PIECES, strict=False))
        parts = zip(values.split(list(map(sum, groups))), groups, strict=True)
        return [piece for part, group in parts for piece in part.split(group)]

    def unstack(self, values: Tensor) -> Sequence[Tensor]:
        return [row for part in values.split(_MOST_PIECES) for row in part.unbind()]

    def function(self, function: Callable, layer: keras.Layer) -> Callable:
        return super().function(torch.no_grad()(function), layer)
