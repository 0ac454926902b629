"""Whole models that hold their vocabulary and train with `fit`."""

from keras_slstm.models.feed_forward_language_model import FeedForwardLanguageModel
from keras_slstm.models.language_model import LanguageModel
from keras_slstm.models.seq2seq import Seq2Seq
from keras_slstm.models.sequence_classifier import SequenceClassifier
from keras_slstm.models.token_objectives import NatsPerToken, SmoothedCrossentropy
from keras_slstm.models.tree_classifier import TreeClassifier
from keras_slstm.models.tree_encoder import TreeEncoder
from keras_slstm.models.tree_parser import TreeParser

__all__ = [
    "FeedForwardLanguageModel",
    "LanguageModel",
    "NatsPerToken",
    "Seq2Seq",
    "SequenceClassifier",
    "SmoothedCrossentropy",
    "TreeClassifier",
    "TreeEncoder",
    "TreeParser",
]
