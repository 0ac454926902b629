"""The Stanford Sentiment Treebank (Socher et al., 2013)."""

import os
import zipfile
from pathlib import Path

import keras

from keras_slstm.trees import Tree, read_trees

SST_URL = "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip"
SST_SHA256 = "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc"
SST_BYTES = 789_539
SST_ARCHIVE = SST_URL.rpartition("/")[2]
SST_CLASS_NAMES = ("very negative", "negative", "neutral", "positive", "very positive")
_SPLITS = ("train", "dev", "test")


def load_sst(folder: str | os.PathLike[str] | None = None) -> dict[str, list[Tree]]:
    """Returns the `"train"`, `"dev"` and `"test"` trees, labelled `"0"` to `"4"` at every node.

    Args:
        folder: Where `train.txt`, `dev.txt` and `test.txt` are, directly or under `trees/`; or
            the makers' zip archive, or its folder. By default the archive is downloaded into
            Keras's cache, once, and checked against its SHA-256.

    Examples:
        >>> for name in ("train", "dev", "test"):
        ...     size = Path(f"{name}.txt").write_text("(3 (2 a) (3 gem))")
        >>> ks.load_sst(".")["dev"][0].words
        ('a', 'gem')
    """
    if folder is None:
        folder = keras.utils.get_file(origin=SST_URL, file_hash=SST_SHA256, hash_algorithm="sha256")
    path = Path(folder).expanduser()
    for place in (path, path / "trees"):
        if (place / "train.txt").is_file():
            return {split: read_trees(place / f"{split}.txt") for split in _SPLITS}
    for place in (path, path / SST_ARCHIVE):
        if zipfile.is_zipfile(place):
            return _read_archive(place)
    raise FileNotFoundError(
        f"Found no SST at {path}: expected a folder with train.txt, dev.txt and test.txt, "
        f"or the archive {SST_ARCHIVE}"
    )


def _read_archive(path: Path) -> dict[str, list[Tree]]:
    splits = {}
    with zipfile.ZipFile(path) as archive:
        for split in _SPLITS:
            if (member := f"trees/{split}.txt") not in archive.namelist():
                raise FileNotFoundError(f"{path} holds no {member}, so it is not {SST_ARCHIVE}")
            with archive.open(member) as file:
                splits[split] = read_trees(file)
    return splits
