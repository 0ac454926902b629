"""Trains the S-LSTM on the Stanford Sentiment Treebank, and scores its best epoch on dev.

With a parser, the model takes text as people type it, and can explain its answers.
"""

import argparse
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import _sst
import keras
from _flags import verbosity

import keras_slstm as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sentences", nargs="*", help="to explain, as pictures; this trains a parser")
parser.add_argument("--data", help="a folder with train.txt, dev.txt and test.txt; else downloaded")
parser.add_argument(
    "--pretrained",
    nargs="?",
    const="contextual",
    metavar="KIND",
    help="RoBERTa's 'contextual' (the default), 'large' or 'static' vectors, "
    "or a GloVe or word2vec file",
)
parser.add_argument("--member", help="the file of vectors to read, in a zip archive of several")
parser.add_argument("--epochs", type=int)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--output", type=Path, help="a .keras file to save the model to")
parser.add_argument("--parser", action="store_true", help="train a parser too, for typed text")
parser.add_argument("--export", type=Path, help="a folder of versions for TensorFlow Serving")
options = parser.parse_args()
with_parser = options.parser or options.sentences
if with_parser and _sst.is_contextual(options.pretrained):
    parser.error("typed text has no contextual vectors: use --pretrained static, or a file")
if not all(map(ks.build_vocabulary, options.sentences)):
    parser.error("a sentence holds no words")
if options.sentences and not find_spec("matplotlib"):
    parser.error('pictures need matplotlib: pip install ".[plot]"')
if options.export and keras.config.backend() != "tensorflow":
    parser.error("--export needs the TensorFlow back end")
if options.output and (options.output.suffix != ".keras" or not options.output.parent.is_dir()):
    parser.error(f"--output must be a .keras file in a folder that exists: {options.output}")

try:
    splits = ks.load_sst(options.data)
    pretrained = _sst.load_pretrained(splits, options.pretrained, options.member)
except (ImportError, OSError, ValueError) as error:
    parser.error(str(error))
recipe = _sst.BEST.get(options.pretrained, _sst.BEST["file"])
recipe = replace(recipe, epochs=options.epochs or recipe.epochs)

model, _ = _sst.train(recipe, splits, pretrained, options.seed, verbosity())
logs = model.evaluate(_sst.dataset(splits, "test", pretrained), return_dict=True, verbose=0)
if with_parser:
    model = model.with_parser(_sst.train_parser(splits["train"], pretrained.vectors, options.seed))
    print(f"bracket F1 on test: {model.parser.bracket_f1(splits['test']):.1%}")
if options.output:
    model.save(options.output)
    print(f"saved the model to {options.output}")
if options.export:
    print(f"exported the model to {ks.export_for_serving(model, options.export)}")
free_paths = (path for n in count(1) if not (path := Path(f"sentence-{n}.png")).exists())
for sentence, path in zip(options.sentences, free_paths, strict=False):
    tree = model.explain(sentence)
    tree.plot().savefig(path, dpi=150)
    answer = tree.labels[tree.root]
    print(f"{sentence!r} is {answer.name} ({answer.confidence:.0%}): see {path}")
print(f"test accuracy: roots {logs['root_accuracy']:.1%}, phrases {logs['nodes_accuracy']:.1%}")
