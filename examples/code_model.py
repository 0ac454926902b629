"""Guesses the first word of a Python function's name from its syntax tree."""

import argparse
import sysconfig
from collections import Counter

import keras
from _flags import existing_path, plain_errors, positive
from _functions import WORDS_OF_A_NAME, flattened, read_functions
from keras import layers, ops

import keras_slstm as ks


def make_model(types: int, words: int, fields: int, classes: int) -> keras.Model:
    shapes = {"tokens": (), "words": (WORDS_OF_A_NAME,), "relations": (), "children": (None,)}
    x = {name: keras.Input((None, *shape), dtype="int32") for name, shape in shapes.items()}
    names = ops.sum(layers.Embedding(words + 2, 64)(x["words"]), axis=2)
    nodes = layers.Dropout(0.3)(layers.Embedding(types + 2, 64)(x["tokens"]) + names)
    edges = layers.Embedding(fields + 2, 16)(x["relations"])
    tree = ks.TreeRNN(ks.ChildSumTreeLSTMCell(64), return_nodes=True)
    pooled = ks.TreePool("attention")(tree(nodes, x["children"], edges), x["children"])
    model = keras.Model(x, layers.Dense(classes)(layers.Dropout(0.3)(pooled)))
    model.compile(ks.LazyAdam(0.005), ks.NodeCrossentropy(), metrics=[ks.NodeAccuracy("accuracy")])
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, library = parser.add_argument, sysconfig.get_path("stdlib")
    add("--data", type=existing_path, default=library, help="by default, Python's own library")
    add("--flat", action="store_true", help="read the same nodes as one chain, to compare")
    add("--classes", type=positive(int), default=30, help="how many of the commonest first words")
    add("--epochs", type=positive(int), default=12)
    add("--seed", type=int, default=0)
    args = parser.parse_args()
    keras.utils.set_random_seed(args.seed)
    splits = read_functions(args.data, args.classes)
    if args.flat:
        splits = {name: list(map(flattened, functions)) for name, functions in splits.items()}
    train = splits["train"]
    classes = sorted({function.first_word for function in train})
    types = {token for function in train for token in function.tree.tokens}
    fields = {field for function in train for field in function.tree.relations if field}
    counts = Counter(word for function in train for word in set(function.words.flat))
    known = sorted(word for word, count in counts.items() if word and count >= 3)
    ids = {"": 0} | {word: index for index, word in enumerate(known, 2)}

    def dataset(split: str, **options):
        trees, words, labels = zip(*splits[split], strict=True)
        options["features"] = {"words": [[[ids.get(w, 1) for w in n] for n in x] for x in words]}
        options |= {"vocabulary": types, "relations": fields, "padded": True}
        return ks.tree_dataset(trees, targets=labels, classes=classes, **options)

    model = make_model(len(types), len(known), len(fields), len(classes))
    best = keras.callbacks.EarlyStopping(
        "val_accuracy", patience=args.epochs, restore_best_weights=True
    )
    batches, dev = dataset("train", shuffle=True, seed=args.seed), dataset("dev")
    options = {"callbacks": [best], "shuffle": False, "verbose": 2}
    model.fit(batches, validation_data=dev, epochs=args.epochs, **options)
    dev, test = (model.evaluate(x, verbose=0)[1] for x in (dev, dataset("test")))
    sizes = ", ".join(f"{len(functions):,} {name}" for name, functions in splits.items())
    print(f"Accuracy: dev {dev:.1%}, test {test:.1%} (functions: {sizes})")


if __name__ == "__main__":
    with plain_errors():
        main()
