import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import keras_slstm.tfds  # noqa: F401
from keras_slstm.datasets import load_sst, tree_dataset
from tests.datasets.sst_archive import install_tiny_archive


def load(archive_folder, data_dir):
    config = tfds.download.DownloadConfig(manual_dir=archive_folder, try_download_gcs=False)
    return tfds.load(
        "sst_trees",
        as_supervised=True,
        data_dir=data_dir,
        download_and_prepare_kwargs={"download_config": config},
    )


def sorted_rows(dataset):
    columns = tf.nest.flatten(dataset.get_single_element())
    lists = [c.to_list() if isinstance(c, tf.RaggedTensor) else c.numpy().tolist() for c in columns]
    return sorted(zip(*lists, strict=True))


def assert_same_as_tree_dataset(archive_folder, data_dir):
    splits = load(archive_folder, data_dir)
    assert set(splits) == {"train", "validation", "test"}
    for name, trees in load_sst(archive_folder).items():
        batches = splits["validation" if name == "dev" else name].ragged_batch(len(trees))
        expected = tree_dataset(trees, len(trees), labels="both")
        assert batches.element_spec[0] == expected.element_spec[0]
        assert sorted_rows(batches) == sorted_rows(expected)


def test_batches_are_those_of_tree_dataset(tmp_path, monkeypatch):
    archive = install_tiny_archive(tmp_path / "origin", monkeypatch)
    assert_same_as_tree_dataset(archive.parent, tmp_path / "data")


def test_an_archive_with_another_hash_is_refused(tmp_path, monkeypatch):
    archive = install_tiny_archive(tmp_path / "origin", monkeypatch)
    archive.write_bytes(archive.read_bytes() + b"!")
    with pytest.raises(Exception, match="checksum"):
        load(archive.parent, tmp_path / "data")


@pytest.mark.slow
@pytest.mark.long
def test_the_real_archive(data_dir, tmp_path):
    assert_same_as_tree_dataset(data_dir / "sst", tmp_path)
