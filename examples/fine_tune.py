"""Fine-tunes a pretrained encoder under the S-LSTM, on the Stanford Sentiment Treebank."""

import argparse

import keras
from _flags import plain_errors, positive, verbosity

import keras_slstm as ks

WARM_UP = 0.1


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, whole, number = parser.add_argument, positive(int), positive(float)
    add("--data", help="a folder with train.txt, dev.txt and test.txt; else downloaded")
    add("--encoder", default="hf://FacebookAI/roberta-base", help="a KerasHub preset")
    add("--layers", type=whole, nargs="+", default=[*range(7, 13)], help="to tune and average")
    add("--encoder-rate", type=number, default=5e-5, help="the peak learning rate of those")
    add("--tree-rate", type=number, default=3e-3, help="the peak rate of all above them")
    add("--root-weight", type=float, default=0.05, help="of the roots' loss, beside all nodes'")
    add("--epochs", type=whole, default=2, help="the last one is scored")
    add("--seed", type=int, default=0, help="for weights, dropout and order")
    return parser


def tuned_encoder(preset: str, layers: list[int]) -> ks.PretrainedEncoder:
    encoder = ks.PretrainedEncoder(preset, layers, trainable=True)
    tuned = [encoder.backbone.transformer_layers[number - 1] for number in layers]
    for layer in encoder.backbone.layers:
        layer.trainable = layer in tuned
    return encoder


def tree_model(encoder: ks.PretrainedEncoder, words: list[str]) -> keras.Model:
    shapes = {"tokens": (None,), "children": (None, None), "pieces": (None, 2)}
    x = {name: keras.Input(shape, dtype="int32", name=name) for name, shape in shapes.items()}
    cell = ks.SLSTMCell(150, inner_inputs=False, dropout=0.2)
    tree = ks.TreeEncoder(words, cell, 64, dropout=0.1, word_dropout=0.2, feature_dim=encoder.width)
    states = tree(x["tokens"], x["children"], encoder(x["pieces"], x["children"]))
    nodes = keras.layers.Dense(5)(states)
    return keras.Model(x, {"nodes": nodes, "root": ks.TreeRoot()(nodes, x["children"])})


def adam(peak: float, steps: int) -> keras.Optimizer:
    rising = int(WARM_UP * steps)
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps - rising, 0.0, "rate", peak, rising)
    return keras.optimizers.Adam(rate, beta_2=0.98, global_clipnorm=1.0)


def main() -> None:
    args = make_parser().parse_args()
    keras.utils.set_random_seed(args.seed)
    splits = ks.load_sst(args.data)
    encoder = tuned_encoder(args.encoder, args.layers)
    words = sorted({word for tree in splits["train"] for word in tree.words})
    model = tree_model(encoder, words)

    options = {"labels": "both", "vocabulary": words, "padded": True, "pieces": encoder}
    train = ks.tree_dataset(splits["train"], shuffle=True, seed=args.seed, **options)
    dev, test = (
        ks.tree_dataset(sorted(splits[name], key=len), **options) for name in ("dev", "test")
    )
    slow, fast = (adam(x, args.epochs * len(train)) for x in (args.encoder_rate, args.tree_rate))
    pretrained = {weight.path for weight in encoder.weights}
    model.compile(
        keras.optimizers.MultiOptimizer(lambda weight: slow if weight.path in pretrained else fast),
        loss={name: ks.NodeCrossentropy() for name in model.output},
        loss_weights={"nodes": 1.0, "root": args.root_weight},
        metrics={name: ks.NodeAccuracy("accuracy") for name in model.output},
    )
    model.fit(train, validation_data=dev, epochs=args.epochs, shuffle=False, verbose=verbosity())
    logs = model.evaluate(test, return_dict=True, verbose=0)
    print(f"test accuracy: roots {logs['root_accuracy']:.1%}, phrases {logs['nodes_accuracy']:.1%}")


if __name__ == "__main__":
    with plain_errors():
        main()
