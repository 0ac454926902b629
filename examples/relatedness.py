"""Scores how related two sentences are, with one Child-Sum Tree-LSTM for both (Tai et al. 2015)."""

import argparse

import keras
import numpy as np
from _flags import existing_path, plain_errors, positive
from _sentence_pairs import SCORES, generated_pairs, read_sick
from keras import layers, ops

import keras_slstm as ks


def make_model(words: list[str], vectors: ks.WordVectors | None, relations: list[str] | None):
    cell, edge_dim = ks.ChildSumTreeLSTMCell(150, dropout=0.1), 20 if relations else 0
    cell.supports_jit = keras.config.backend() == "jax"  # Elsewhere, too short a run to compile.
    encoder = ks.TreeEncoder(words, cell, 20, dropout=0.0, vectors=vectors, edge_dim=edge_dim)
    edges, pool = layers.Embedding(len(relations or ()) + 2, 20), ks.TreePool("attention")
    shapes, inputs, pooled = {"tokens": [None], "children": [None, None]}, {}, []
    shapes |= {"relations": [None]} if relations else {}
    for side in "ab":
        x = inputs[side] = {name: keras.Input(size, dtype="int32") for name, size in shapes.items()}
        e = edges(x["relations"]) if relations else None
        pooled.append(pool(encoder(x["tokens"], x["children"], edge_features=e), x["children"]))
    both = ops.concatenate([pooled[0] * pooled[1], ops.abs(pooled[0] - pooled[1])], axis=1)
    return keras.Model(inputs, layers.Dense(5, "softmax")(layers.Dense(50, "sigmoid")(both)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=existing_path, help="SICK, parsed; by default, generated pairs")
    add("--vectors", type=existing_path, help="a GloVe or word2vec file")
    add("--no-relations", action="store_true", help="leave the edges unlabelled")
    add("--epochs", type=positive(int), default=8)
    add("--seed", type=int, default=0)
    args = parser.parse_args()
    keras.utils.set_random_seed(args.seed)
    splits = read_sick(args.data) if args.data else generated_pairs()
    trees = [tree for pairs, _ in splits.values() for side in pairs.values() for tree in side]
    words = sorted({word for tree in trees for word in tree.words})
    names = None if args.no_relations else sorted({r for tree in trees for r in tree.relations})
    model = make_model(words, args.vectors and ks.read_word_vectors(args.vectors), names)

    def dataset(split: str, batch_size: int, **options):
        pairs, scores = splits[split]
        # A score is shared between the two whole numbers around it.
        shares = np.maximum(1 - np.abs(scores[:, None] - SCORES), 0)
        options |= {"vocabulary": words, "relations": names, "padded": True}
        return ks.tree_dataset(pairs, batch_size, targets=shares, **options)

    def pearson(split: str) -> float:
        predicted = model.predict(dataset(split, 256), verbose=0) @ SCORES
        return np.corrcoef(predicted, splits[split][1])[0, 1]

    on_dev = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: logs.update(dev_pearson=pearson("dev"))
    )
    best = keras.callbacks.EarlyStopping(
        "dev_pearson", patience=args.epochs, mode="max", restore_best_weights=True
    )
    batches = dataset("train", 25, shuffle=True, seed=args.seed)
    rate = keras.optimizers.schedules.PolynomialDecay(0.004, args.epochs * len(batches), 0.0)
    model.compile(ks.LazyAdam(rate, weight_decay=0.1), "kl_divergence")
    model.fit(batches, epochs=args.epochs, callbacks=[on_dev, best], shuffle=False, verbose=2)
    print(f"Pearson correlation: dev {pearson('dev'):.4f}, test {pearson('test'):.4f}")


if __name__ == "__main__":
    with plain_errors():
        main()
