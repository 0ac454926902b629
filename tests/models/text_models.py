"""Small text models, with the same few handles on each."""

import numpy as np

import keras_slstm as ks

WORDS = ["a", "b", "c", "é"]
TEXTS = ["a b c", "b", "", "c zz a é b a", "é é"]
#: The method of each class that goes from strings to an answer, and its deterministic options.
IN_GRAPH = {
    ks.SequenceClassifier: ("logits_in_graph", {}),
    ks.LanguageModel: ("generate_in_graph", {"max_length": 6, "temperature": 0.0}),
    ks.FeedForwardLanguageModel: ("generate_in_graph", {"max_length": 6, "temperature": 0.0}),
    ks.Seq2Seq: ("translate_in_graph", {"max_length": 6, "beam_width": 3}),
}


def small_model(kind, **options):
    options = {"embedding_dim": 5, "dropout": 0.0, "word_dropout": 0.0, **options}
    if kind is ks.FeedForwardLanguageModel:
        return kind(WORDS, **{"context": 3, "units": 6, **options})
    second = {ks.SequenceClassifier: [3], ks.Seq2Seq: [WORDS]}.get(kind, [])
    return kind(WORDS, *second, **{"cell": ks.SimpleGRUCell(6), **options})


def small_dataset(model, batch_size=5):
    if isinstance(model, ks.SequenceClassifier):
        return model.make_dataset(TEXTS, [0, 1, 2, 0, 1], batch_size, shuffle=False)
    if isinstance(model, ks.Seq2Seq):
        return model.make_dataset(TEXTS, TEXTS[::-1], batch_size, shuffle=False)
    in_order = {} if isinstance(model, ks.LanguageModel) else {"shuffle": False}
    return model.make_dataset(" ".join(TEXTS), 4, batch_size, **in_order)


def answers(model, texts):
    """What the model's own Python method says of `texts`."""
    if isinstance(model, ks.SequenceClassifier):
        return model.probabilities(texts).astype(float).round(4).tolist()
    options = IN_GRAPH[type(model)][1]
    return (model.translate if isinstance(model, ks.Seq2Seq) else model.generate)(texts, **options)


def nats_of(logits, labels):
    """The cross-entropy of each row."""
    logits = np.asarray(logits, "float64")
    return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels]


def by_zipfs_law(size, shape):
    """Words with the commonest first, texts of them, and what their frequencies leave to guess."""
    words, odds = [f"w{rank}" for rank in range(size)], 1 / np.arange(1, size + 1)
    shares = odds / odds.sum()
    drawn = np.random.default_rng(0).choice(size, shape, p=shares)
    texts = [" ".join(words[rank] for rank in row) for row in drawn]
    return words, texts, -np.log(shares[drawn]).mean()
