"""The `sst_trees` builder."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from keras_slstm.datasets import sst
from keras_slstm.trees import Tree

_CITATION = """@inproceedings{socher2013recursive,
  title = {Recursive Deep Models for Semantic Compositionality Over a Sentiment Treebank},
  author = {Socher, Richard and Perelygin, Alex and Wu, Jean and Chuang, Jason and
            Manning, Christopher D. and Ng, Andrew and Potts, Christopher},
  booktitle = {Proceedings of EMNLP},
  year = {2013}
}"""


class SstTrees(tfds.core.GeneratorBasedBuilder):
    """The Stanford Sentiment Treebank, with its trees and a label at every node.

    With `as_supervised=True` and `ragged_batch`, batches are those of
    `tree_dataset(trees, labels="both")`.
    """

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "First release."}

    def _info(self) -> tfds.core.DatasetInfo:
        sequence = tfds.features.Sequence
        sentiment = tfds.features.ClassLabel(names=sst.SST_CLASS_NAMES)
        return tfds.core.DatasetInfo(
            builder=self,
            description="Binary parse trees of film reviews, with a sentiment at every node.",
            features=tfds.features.FeaturesDict(
                {
                    "tokens": sequence(tfds.features.Text()),
                    "children": sequence(sequence(np.int32)),
                    "labels": sequence(sentiment),
                    "label": sentiment,
                }
            ),
            supervised_keys=(
                {"tokens": "tokens", "children": "children"},
                {"root": "label", "nodes": "labels"},
            ),
            homepage="https://nlp.stanford.edu/sentiment/",
            citation=_CITATION,
        )

    @property
    def url_infos(self) -> dict[str, Any]:
        """In place of a `checksums.tsv`, which would be a second copy of the hash."""
        info = tfds.download.checksums.UrlInfo(
            size=tfds.core.utils.Size(sst.SST_BYTES),
            checksum=sst.SST_SHA256,
            filename=sst.SST_ARCHIVE,
        )
        return {sst.SST_URL: info}

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        splits = sst.load_sst(dl_manager.download(sst.SST_URL))
        splits["validation"] = splits.pop("dev")
        return {name: self._generate_examples(trees) for name, trees in splits.items()}

    def _generate_examples(self, trees: list[Tree]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, tree in enumerate(trees):
            labels = [int(str(label)) for label in tree.labels]
            yield (
                index,
                {
                    "tokens": list(tree.tokens),
                    "children": [list(slots) for slots in tree.children],
                    "labels": labels,
                    "label": labels[tree.root],
                },
            )
