"""Pretrained word vectors and text encoders."""

from keras_slstm.pretrained.encoder import PretrainedEncoder
from keras_slstm.pretrained.roberta import RobertaVectors
from keras_slstm.pretrained.word_vectors import WordVectors, read_word_vectors

__all__ = ["PretrainedEncoder", "RobertaVectors", "WordVectors", "read_word_vectors"]
