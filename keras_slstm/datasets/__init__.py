"""Trees as tensors and datasets, and two ready sources of trees."""

from keras_slstm.datasets.listops import LISTOPS_VOCABULARY, listops_trees
from keras_slstm.datasets.pipeline import tree_dataset
from keras_slstm.datasets.sst import SST_CLASS_NAMES, load_sst
from keras_slstm.datasets.tensors import tree_tensors

__all__ = [
    "LISTOPS_VOCABULARY",
    "SST_CLASS_NAMES",
    "listops_trees",
    "load_sst",
    "tree_dataset",
    "tree_tensors",
]
