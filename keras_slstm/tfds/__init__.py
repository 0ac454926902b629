"""TensorFlow Datasets builders. Importing this module registers them for `tfds.load`."""

from keras_slstm.tensorflow.sst_trees import SstTrees

__all__ = ["SstTrees"]
