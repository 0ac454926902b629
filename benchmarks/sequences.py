"""The sequence jobs: a forward pass, and in training the gradients of the input and the weights."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.jobs import SequenceJob
from benchmarks.race import Entry


def _entry(job: SequenceJob, step: Callable[[], Any], to_numpy: Callable) -> Entry:
    def first() -> list[float]:
        return [np.abs(to_numpy(value)).sum() for value in step()[:2]]

    def repeat() -> None:
        for _ in range(job.steps):
            results = step()
        to_numpy(results[-1])  # Waits for the device.

    return Entry(first, repeat)


def _keras(job: SequenceJob, make_layer: Callable[[Any], Any]) -> Entry:
    import keras

    from benchmarks.steps import one_pass, two_passes

    x, *weights = job.arrays().values()
    cell = (keras.layers.LSTMCell if job.kind == "lstm" else keras.layers.GRUCell)(job.units)
    cell.build(x.shape[::2])
    cell.set_weights(weights)
    layer = make_layer(cell)
    if not layer.built:
        layer.build(x.shape)
    if isinstance(layer, keras.layers.LSTM | keras.layers.GRU):
        layer.set_weights(weights)

    return _entry(
        job, (two_passes if job.training else one_pass)(layer, x), keras.ops.convert_to_numpy
    )


def _our_cell(job: SequenceJob, cell: Any) -> Any:
    import keras_slstm as ks

    return (ks.BasicLSTMCell if job.kind == "lstm" else ks.FullGRUCell).from_keras(cell)


def fast_rnn(job: SequenceJob) -> Entry:
    import keras_slstm as ks

    return _keras(job, lambda cell: ks.FastRNN(_our_cell(job, cell), return_sequences=True))


def rnn_with_our_cell(job: SequenceJob) -> Entry:
    from keras import layers

    return _keras(job, lambda cell: layers.RNN(_our_cell(job, cell), return_sequences=True))


def rnn_with_keras_cell(job: SequenceJob) -> Entry:
    from keras import layers

    return _keras(job, lambda cell: layers.RNN(cell, return_sequences=True))


def keras_layer(job: SequenceJob) -> Entry:
    from keras import layers

    kind = layers.LSTM if job.kind == "lstm" else layers.GRU
    return _keras(job, lambda _: kind(job.units, return_sequences=True))


def pytorch(job: SequenceJob) -> Entry:
    import torch

    from benchmarks.torch_device import use_best_device

    use_best_device()
    x, kernel, recurrent, bias = job.arrays().values()
    weights = [kernel, recurrent, *(bias if job.kind == "gru" else (bias, 0 * bias))]
    if job.kind == "gru":  # Its reset gate comes first.
        weights = [np.hstack([np.split(w, 3, -1)[gate] for gate in (1, 0, 2)]) for w in weights]
    kind = torch.nn.LSTM if job.kind == "lstm" else torch.nn.GRU
    module = kind(job.inputs, job.units, batch_first=True)
    values = [torch.tensor(weight.T) for weight in weights]
    module.load_state_dict(dict(zip(module.state_dict(), values, strict=True)))
    inputs = torch.tensor(x, requires_grad=True)

    def step() -> list[torch.Tensor]:
        total = module(inputs)[0].square().sum()
        return [total.detach(), *torch.autograd.grad(total, [inputs, *module.parameters()])]

    @torch.inference_mode()
    def infer() -> list[torch.Tensor]:
        return [module(torch.as_tensor(x))[0].cpu()]

    return _entry(job, step if job.training else infer, lambda value: value.cpu().numpy())
