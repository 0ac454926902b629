"""From text to ids, in Python. On TensorFlow, `tensorflow.strings` does the same in the graph."""

from keras_slstm.text.splitting import build_vocabulary

__all__ = ["build_vocabulary"]
