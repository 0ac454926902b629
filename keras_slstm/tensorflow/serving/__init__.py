"""The signatures of an export for TensorFlow Serving, and its files."""
