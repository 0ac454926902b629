from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.models.text_models import TEXTS, WORDS, by_zipfs_law, nats_of, small_model

START_ID, END_ID = 2, 3
VARIANTS = {
    "attention": {"cell": ks.BasicLSTMCell(6), "num_layers": 2},
    "plain": {"attention": False, "bidirectional": False, "tie_embeddings": False},
}


@pytest.fixture(scope="module", params=VARIANTS)
def model(request):
    return randomize(small_model(ks.Seq2Seq, **VARIANTS[request.param]), scale=0.7)


def teacher_forced(model, sources, targets):
    """For each pair, its logits and labels."""
    [(inputs, labels)] = model.make_dataset(sources, targets, len(sources), shuffle=False)
    return list(zip(model(inputs).to_list(), labels.to_list(), strict=True))


def test_steps_give_the_logits_of_the_teacher_forced_pass(model):
    network, source = model.layers[-1], tf.strings.split(TEXTS)
    target = tf.constant([["a", "é", "c"]] * len(TEXTS))
    expected = model({"source": source.to_tensor(), "target": target})
    memory, states = network.encode(model.get_layer("source_ids")(source))
    ids = tf.pad(model.get_layer("target_ids")(target), [[0, 0], [1, 0]], constant_values=START_ID)
    for position in range(4):
        logits, states = network.step(memory, 1, ids[:, position], states)
        assert_close(logits, expected[:, position])


def test_a_new_model_need_not_learn_how_common_each_token_is():
    words, texts, nats = by_zipfs_law(2000, (50, 30))
    keras.utils.set_random_seed(0)
    model = ks.Seq2Seq(words, words, ks.BasicLSTMCell(8), embedding_dim=8, split="whitespace")
    logits, labels = map(np.concatenate, zip(*teacher_forced(model, texts, texts), strict=True))
    # Equal odds would cost two nats more.
    assert nats_of(logits, labels).mean() < nats + 0.4


@pytest.mark.slow
def test_two_layers_learn_with_the_rarest_tokens_first():
    words, texts, nats = by_zipfs_law(500, (4800, 4))
    keras.utils.set_random_seed(0)
    options = {"num_layers": 2, "bidirectional": False, "split": "whitespace"}
    model = ks.Seq2Seq(words, words[::-1], ks.BasicLSTMCell(32), embedding_dim=32, **options)
    model.compile(ks.LazyAdam(0.02), metrics=[])
    history = model.fit(model.make_dataset(texts, texts, seed=0), shuffle=False, verbose=0).history
    assert history["loss"][0] < 0.7 * nats


def test_padding_counts_in_no_loss_or_metric(model):
    alone = [teacher_forced(model, [a], [b])[0] for a, b in zip(TEXTS, TEXTS[::-1], strict=True)]
    logits, labels = (np.concatenate(part) for part in zip(*alone, strict=True))
    nats, accuracy = nats_of(logits, labels).mean(), np.mean(logits.argmax(axis=1) == labels)
    assert [row[-1] for _, row in alone] == [END_ID] * len(TEXTS)
    model.compile(run_eagerly=True)
    ragged = model.make_dataset(TEXTS, TEXTS[::-1])
    dense = ragged.map(lambda x, y: ({k: v.to_tensor() for k, v in x.items()}, y.to_tensor(-1)))
    for dataset in (ragged, dense):
        logs = model.evaluate(dataset, return_dict=True, verbose=0)
        assert logs == pytest.approx({"loss": nats, "nats": nats, "accuracy": accuracy}, abs=1e-5)


def test_a_wide_beam_finds_the_best_of_all_translations(model):
    every = [" ".join(words) for size in range(4) for words in product(WORDS, repeat=size)]
    nats = [nats_of(*pair) for pair in teacher_forced(model, ["c a b"] * len(every), every)]
    for penalty in (0.0, 1.0, 3.0):
        best = every[np.argmin([row.sum() / len(row) ** penalty for row in nats])]
        assert model.translate(["c a b"], len(every), penalty, max_length=3) == [best]


def test_width_one_is_greedy(model):
    sources = list(filter(None, TEXTS))
    found = model.translate(sources, beam_width=1, max_length=5)
    for logits, labels in teacher_forced(model, sources, found):
        assert (END_ID + np.argmax(np.array(logits)[:5, END_ID:], axis=1)).tolist() == labels[:5]


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.cases(2)
def test_a_sentence_translates_the_same_alone_and_in_a_batch(model, width):
    together = model.translate(TEXTS, width, length_penalty=2.0)
    assert together == [model.translate([text], width, length_penalty=2.0)[0] for text in TEXTS]
    assert together[TEXTS.index("")] == ""
    assert any(together)


def test_markers_are_never_written_and_length_is_bounded():
    model = small_model(ks.Seq2Seq)
    model.layers[-1].words.bias.assign([9, 9, 9, -99, 0, 0, 0, 0])
    short, long = (text.split(" ") for text in model.translate(["a", "a b c"], beam_width=1))
    assert (len(short), len(long)) == (3 * 1 + 20, 3 * 3 + 20)
    assert set(short + long) <= set(WORDS)


@pytest.mark.slow
def test_it_learns_to_reverse_and_attends_to_the_right_word():
    keras.utils.set_random_seed(0)
    rows = [*product(WORDS, repeat=3), *product(WORDS, repeat=4)]
    sources, targets = ([" ".join(row[::way]) for row in rows] for way in (1, -1))
    model = small_model(ks.Seq2Seq, cell=ks.FullGRUCell(24), embedding_dim=16)
    dataset = model.make_dataset(sources * 40, targets * 40)
    rate = keras.optimizers.schedules.CosineDecay(0.02, len(dataset))
    model.compile(ks.LazyAdam(rate), ks.SmoothedCrossentropy(), metrics=[])
    model.fit(dataset, shuffle=False, verbose=0)
    assert np.mean(np.array(model.translate(sources)) == targets) > 0.95
    columns, rows, weights = model.align("a b c é", "é c b a")
    assert (columns, rows) == (WORDS, WORDS[::-1])
    assert_close(weights.sum(axis=1), np.ones(4))
    assert np.all(np.diff(weights @ np.arange(4))[:2] < 0)


def test_bad_input_is_named():
    model = small_model(ks.Seq2Seq, attention=False)
    with pytest.raises(ValueError, match="2 sources and 1 targets"):
        model.make_dataset(["a", "b"], ["a"])
    with pytest.raises(ValueError, match="`beam_width`"):
        model.translate(["a"], beam_width=0)
    with pytest.raises(ValueError, match="`length_penalty`"):
        model.translate(["a"], length_penalty=float("nan"))
    with pytest.raises(ValueError, match="attention=False"):
        model.align("a", "a")
