"""Where the PyTorch peers run."""

import torch


def use_best_device() -> None:
    torch.set_flush_denormal(True)  # As TensorFlow and JAX do.
    if torch.cuda.is_available():
        torch.set_default_device("cuda")


def finish() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
