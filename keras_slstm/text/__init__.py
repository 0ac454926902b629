"""From text to ids, in Python. On TensorFlow, `tensorflow.strings` does the same in the graph."""

from keras_slstm.text.building import build_vocabulary

__all__ = ["build_vocabulary"]
