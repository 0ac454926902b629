"""Keras layers that run cells over sequences and trees, and the layers that go around them."""

from keras_slstm.layers.fast_rnn import FastRNN
from keras_slstm.layers.node_wise import NodeWise
from keras_slstm.layers.padding import PadNodes, UnpadNodes
from keras_slstm.layers.tree_pool import TreePool
from keras_slstm.layers.tree_rnn import TreeLSTM, TreeRNN
from keras_slstm.layers.tree_root import TreeRoot

__all__ = [
    "FastRNN",
    "NodeWise",
    "PadNodes",
    "TreeLSTM",
    "TreePool",
    "TreeRNN",
    "TreeRoot",
    "UnpadNodes",
]
