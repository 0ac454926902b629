"""Turning a model's next-token scores into sequences of fixed room, a batch at a time."""

from keras_slstm.decoding.beam_search import beam_search
from keras_slstm.decoding.sampling import choose_tokens, sample
from keras_slstm.decoding.steps import Step

__all__ = ["Step", "beam_search", "choose_tokens", "sample"]
