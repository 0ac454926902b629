"""Trains a language model on a text file, or on Python's own help pages, and writes with it.

The last tenth of the text is the test part, and one end of the rest is the dev part.
"""

import argparse

import keras
from _files import python_reference, read_text
from _flags import CELL_RATES, existing_path, make_cell, plain_errors, positive, training_parser
from _run import Run

import keras_slstm as ks

DEV_SHARE = 0.03
WRITING_FLAGS = ("prompt", "max_length", "temperature", "top_k", "top_p")


def make_parser() -> argparse.ArgumentParser:
    parser = training_parser(
        __doc__,
        units=192,
        embedding_dim=32,
        dropout=0.05,
        split="character",
        learning_rate=0.01,
        epochs=4,
    )
    add, whole = parser.add_argument, positive(int)
    add("file", nargs="?", type=existing_path, help="plain text")
    add("--sequence-length", type=whole, default=64, help="steps that a gradient goes back")
    add("--dev-first", action="store_true", help="take dev from the start: train up to the test")
    add("--tie-embeddings", action="store_true", help="use the embeddings as output weights")
    add("--feed-forward", type=whole, metavar="N", help="train the baseline that sees N tokens")
    add("--prompt", default="The ", help="what to go on from")
    add("--max-length", type=whole, default=300, help="tokens to write")
    add("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    add("--top-k", type=whole, help="draw from that many of the likeliest tokens")
    add("--top-p", type=float, help="draw from the likeliest tokens that make up this share")
    return parser


def split_text(text: str, split: str, dev_first: bool) -> tuple[str, str, str]:
    """The training, dev and test parts, cut between tokens."""

    def cut(text: str, share: float) -> tuple[str, str]:
        at = int(len(text) * share)
        while split != "character" and at and not text[at].isspace():
            at -= 1
        return text[:at], text[at:]

    rest, test = cut(text, 0.9)
    if dev_first:
        dev, train = cut(rest, DEV_SHARE)
    else:
        train, dev = cut(rest, 1 - DEV_SHARE)
    if not (train.strip() and dev.strip() and test.strip()):
        raise ValueError("The text is too short to cut into training, dev and test parts.")
    return train, dev, test


def new_model(args: argparse.Namespace, train: str) -> keras.Model:
    vocabulary = ks.build_vocabulary(train, args.split, args.min_count)
    names = ("embedding_dim", "dropout", "word_dropout", "split")
    options = {name: getattr(args, name) for name in names}
    if not args.feed_forward:
        options |= {"num_layers": args.layers, "tie_embeddings": args.tie_embeddings}
        return ks.LanguageModel(vocabulary, make_cell(args), **options)
    has_cell = args.cell != "lstm" or any(getattr(args, name) for name in CELL_RATES)
    if args.layers > 1 or args.tie_embeddings or has_cell:
        raise ValueError("--feed-forward has one hidden layer, no cell and no tied embeddings.")
    return ks.FeedForwardLanguageModel(vocabulary, args.feed_forward, args.units, **options)


def nats(model: keras.Model, text: str) -> float:
    """The mean cross-entropy of each token. Few streams keep the cold starts few."""
    batches = model.make_dataset(text, sequence_length=256, batch_size=8)
    return model.evaluate(batches, return_dict=True, verbose=0)["nats"]


def main() -> None:
    run = Run(make_parser(), WRITING_FLAGS)
    args = run.args
    text = read_text(args.file, args.encoding) if args.file else python_reference()
    train, dev, test = split_text(text, args.split, args.dev_first)

    model = run.start(text, lambda: new_model(args, train), metrics=[ks.NatsPerToken()])
    writing = {name: getattr(args, name) for name in WRITING_FLAGS}
    model.generate(**writing | {"prompt": []})  # Refuses bad options before training, not after.
    batches = model.make_dataset(train, args.sequence_length, args.batch_size)
    model = run.fit(model, batches, "nats", lambda model: nats(model, dev), best=min)

    print(model.generate(**writing, seed=args.seed), end="\n\n")
    model.compile()
    on_test = "" if args.skip_test else f", test {nats(model, test):.3f}"
    print(f"Nats a token: dev {run.state['best']:.3f}{on_test} ({run.summary()})")


if __name__ == "__main__":
    with plain_errors():
        main()
