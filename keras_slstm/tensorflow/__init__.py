"""What exists only on TensorFlow: ragged and string tensors, `tf.data`, replicas and serving."""
