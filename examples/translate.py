"""Trains a Seq2Seq model on tokenised parallel files, or on numbers from English to German.

It writes a plot of the attention, attention.svg, into the run's folder.
"""

import argparse
import warnings
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import keras
from _files import held_out, read_text
from _flags import existing_path, make_cell, plain_errors, positive, training_parser
from _run import Run
from sacrebleu import BLEU

import keras_slstm as ks

Pairs = list[tuple[str, str]]
MOST_HELD_OUT, MOST_PLOTTED_TOKENS = 1000, 60


def make_parser() -> argparse.ArgumentParser:
    parser = training_parser(
        __doc__, units=64, embedding_dim=64, dropout=0.1, learning_rate=0.01, epochs=6
    )
    add = parser.add_argument
    files = {"nargs": 2, "type": existing_path, "metavar": ("SOURCE", "TARGET")}
    add("--train", **files, help="two files with a sentence on each line")
    add("--dev", **files, help="if not given, held out from --train")
    add("--test", **files, help="if not given, held out from --train")
    add("--plain", action="store_true", help="no attention")
    add("--label-smoothing", type=float, default=0.1, help="the share spread over all tokens")
    add("--beam-width", type=positive(int), default=5, help="for the final scores")
    add("--length-penalty", type=float, default=1.0, help="more favours longer translations")
    return parser


def read_pairs(paths: list[str], encoding: str) -> Pairs:
    sources, targets = (read_text(path, encoding).rstrip().split("\n") for path in paths)
    if len(sources) != len(targets):
        raise ValueError(
            f"{paths[0]} has {len(sources)} lines and {paths[1]} has {len(targets)}. Each line "
            "must translate the same line of the other file."
        )
    pairs = [(a.strip(), b.strip()) for a, b in zip(sources, targets, strict=True)]
    for number, pair in enumerate(pairs, 1):
        if any(pair) and not all(pair):
            raise ValueError(f"{paths[pair.index('')]}, line {number}: empty, but its pair is not.")
    if not any(map(any, pairs)):
        raise ValueError(f"{paths[0]} and {paths[1]} are empty.")
    return list(filter(any, pairs))


def generated_numbers() -> Pairs:
    """Four-digit numbers in words. German says the units before the tens."""
    units = (
        "one two three four five six seven eight nine",
        "ein zwei drei vier fünf sechs sieben acht neun",
    )
    tens = (
        "twenty thirty forty fifty sixty seventy eighty ninety",
        "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
    )
    digits, decades = (list(zip(*map(str.split, words), strict=True)) for words in (units, tens))
    return [
        (
            f"{a[0]} thousand {b[0]} hundred {c[0]} {d[0]}",
            f"{a[1]} tausend {b[1]} hundert {d[1]} und {c[1]}",
        )
        for a, b, c, d in product(digits, digits, decades, digits)
    ]


def load(args: argparse.Namespace) -> tuple[Pairs, Pairs, Pairs]:
    if (args.dev or args.test) and not args.train:
        raise ValueError("--dev and --test need --train.")
    train = read_pairs(args.train, args.encoding) if args.train else generated_numbers()
    scored = []
    for paths in (args.dev, args.test):
        if paths:
            pairs = read_pairs(paths, args.encoding)
        else:
            pairs, train = held_out(train, MOST_HELD_OUT)
        scored.append(pairs)
    return train, *scored


def bleu(model: keras.Model, pairs: Pairs, **decoding: float) -> float:
    sources, references = zip(*pairs, strict=True)
    metric = BLEU(tokenize="char" if model.split == "character" else "none", force=True)
    return metric.corpus_score(model.translate(sources, **decoding), [references]).score


def plot_attention(model: keras.Model, source: str, translation: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    *sides, weights = model.align(source, translation)
    # SVG forbids control characters, so they are shown as escapes.
    columns, rows = (
        [
            token if token.isprintable() else repr(token)[1:-1]
            for token in side[:MOST_PLOTTED_TOKENS]
        ]
        for side in sides
    )
    # The viewer draws the tokens with its own fonts, so matplotlib's need not cover the script.
    as_text = {"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False}
    with rc_context(as_text), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(3 + 0.35 * len(columns), 2 + 0.35 * len(rows)))
        axes = figure.subplots()
        image = axes.imshow(weights[: len(rows), : len(columns)], cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(
            range(len(columns)), columns, rotation=60, ha="right", rotation_mode="anchor"
        )
        axes.set_yticks(range(len(rows)), rows)
        axes.set(xlabel="source", ylabel="translation")
        figure.colorbar(image, label="attention")
        figure.savefig(path, bbox_inches="tight")


def main() -> None:
    run = Run(make_parser(), ["beam_width", "length_penalty"])
    args = run.args
    train, dev, test = data = load(args)
    sources, targets = zip(*train, strict=True)

    # Words could not be put together again as they were typed.
    target_split = "whitespace" if args.split == "words" else args.split

    def new_model() -> keras.Model:
        return ks.Seq2Seq(
            ks.build_vocabulary(sources, args.split, args.min_count),
            ks.build_vocabulary(targets, target_split, args.min_count),
            make_cell(args),
            attention=not args.plain,
            embedding_dim=args.embedding_dim,
            dropout=args.dropout,
            word_dropout=args.word_dropout,
            num_layers=args.layers,
            split=(args.split, target_split),
        )

    # Each metric would be another pass over all the logits.
    model = run.start(
        data, new_model, loss=ks.SmoothedCrossentropy(args.label_smoothing), metrics=[]
    )
    decoding = {"beam_width": args.beam_width, "length_penalty": args.length_penalty}
    model.translate([], **decoding)  # Refuses bad options before training, not after.
    batches = model.make_dataset(sources, targets, args.batch_size)
    model = run.fit(model, batches, "bleu", lambda model: bleu(model, dev, beam_width=1), best=max)

    source = dev[0][0]
    [translation] = model.translate([source], **decoding)
    print(f"{source}\n-> {translation}")
    if not find_spec("matplotlib"):
        print('Plotting the attention needs matplotlib: pip install ".[plot]"')
    elif model.attention and translation:
        plot_attention(model, source, translation, run.folder / "attention.svg")
    on_dev = f"dev {bleu(model, dev, **decoding):.1f} (greedy {run.state['best']:.1f})"
    on_test = "" if args.skip_test else f", test {bleu(model, test, **decoding):.1f}"
    print(f"BLEU with a beam of {args.beam_width}: {on_dev}{on_test} ({run.summary()})")


if __name__ == "__main__":
    with plain_errors():
        main()
