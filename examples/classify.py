"""Trains a SequenceClassifier on a labelled CSV or TSV file, on SST, or on generated reviews."""

import argparse
import random
from collections import Counter

import keras
import numpy as np
from _files import held_out
from _flags import existing_path, make_cell, plain_errors, training_parser
from _run import Run
from _table import Rows, read_table

import keras_slstm as ks

MOST_HELD_OUT = 5000


def make_parser() -> argparse.ArgumentParser:
    parser = training_parser(
        __doc__,
        units=64,
        embedding_dim=64,
        dropout=0.3,
        word_dropout=0.05,
        learning_rate=0.005,
        epochs=8,
        split="words",
    )
    add = parser.add_argument
    add("file", nargs="?", type=existing_path, help="a table with a header; a fifth is held out")
    add("--text-column", default="text", help="its name in the header")
    add("--label-column", default="label", help="its name in the header")
    add("--plain-quotes", action="store_true", help='read " as a character like any other')
    add("--keep-labels", nargs="+", metavar="LABEL", help="classes that look missing, such as NA")
    add("--sst", nargs="?", const=True, type=existing_path, help="SST's folder; alone, download it")
    add("--phrases", action="store_true", help="train on all of SST's labelled phrases")
    add("--bidirectional", action="store_true", help="also read backwards")
    add("--pooling", choices=["last", "max"], default="last", help="what is classified")
    return parser


def sst_rows(trees: list[ks.Tree], phrases: bool) -> Rows:
    """Each sentence with its class, or each distinct labelled phrase."""
    rows = []
    for tree in trees:
        texts: list[str] = []
        for token, children in zip(tree.tokens, tree.children, strict=True):
            texts.append(token.lower() or " ".join(texts[child] for child in children))
        nodes = range(len(tree)) if phrases else [tree.root]
        rows += [(texts[node], ks.SST_CLASS_NAMES[int(tree.labels[node])]) for node in nodes]
    return list(dict.fromkeys(rows)) if phrases else rows


def generated_reviews() -> Rows:
    """Reviews whose class depends on word order: "not" flips a clause, and "but" overrules one."""
    choose = random.Random(0).choice
    praise = {"fine": 1, "moving": 1, "clever": 1, "dull": -1, "clumsy": -1, "stale": -1}

    def clause() -> tuple[str, int]:
        topic = choose(["plot", "cast", "music", "script", "ending"])
        word, flipped = choose(list(praise)), choose([False, True])
        text = f"the {topic} is {'not ' * flipped}{choose(['', 'very ', 'that '])}{word}"
        return text, -praise[word] if flipped else praise[word]

    rows = {}
    for _ in range(6000):
        (first, _), (second, sign) = clause(), clause()
        text = choose([f"{first} but {second}", f"{second} although {first}"])
        rows[text] = "positive" if sign > 0 else "negative"
    return list(rows.items())


def load(args: argparse.Namespace) -> tuple[Rows, Rows, Rows]:
    if (args.sst and args.file) or (args.phrases and not args.sst):
        raise ValueError("Give a file or --sst, not both; --phrases needs --sst.")
    if args.sst:
        sst = ks.load_sst(None if args.sst is True else args.sst)
        train = sst_rows(sst["train"], args.phrases)
        return train, sst_rows(sst["dev"], False), sst_rows(sst["test"], False)
    test, rest = held_out(read_table(args) if args.file else generated_reviews(), MOST_HELD_OUT)
    dev, train = held_out(rest, MOST_HELD_OUT)
    return train, dev, test


def accuracy(model: keras.Model, rows: Rows) -> float:
    texts, labels = zip(*rows, strict=True)
    return 100 * np.mean(np.take(model.class_names, model.classify(texts)) == np.array(labels))


def main() -> None:
    run = Run(make_parser())
    args = run.args
    train, dev, test = data = load(args)
    texts, labels = zip(*train, strict=True)
    counts = Counter(label for rows in data for _, label in rows)
    names = ks.SST_CLASS_NAMES if args.sst else sorted(counts)
    if lone := [name for name in names if counts[name] == 1]:
        print(f"warning: these labels have one row each, and may be mistakes: {lone!s:.200}")
    print(f"{len(train):,} training rows; {len(names)} classes: {', '.join(names):.200}")

    def new_model() -> keras.Model:
        return ks.SequenceClassifier(
            ks.build_vocabulary(texts, args.split, args.min_count),
            len(names),
            make_cell(args),
            embedding_dim=args.embedding_dim,
            dropout=args.dropout,
            word_dropout=args.word_dropout,
            num_layers=args.layers,
            bidirectional=args.bidirectional,
            pooling=args.pooling,
            class_names=names,
            split=args.split,
        )

    model = run.start(data, new_model)
    batches = model.make_dataset(texts, labels, args.batch_size)
    model = run.fit(
        model, batches, "accuracy", lambda model: accuracy(model, dev), best=max, scale=100
    )
    on_test = "" if args.skip_test else f", test {accuracy(model, test):.1f}%"
    print(f"Accuracy: dev {run.state['best']:.1f}%{on_test} ({run.summary()})")


if __name__ == "__main__":
    with plain_errors():
        main()
