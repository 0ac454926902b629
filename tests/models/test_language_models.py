import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize, weights_of
from tests.models.text_models import WORDS, by_zipfs_law, nats_of, small_model

TOKENS = np.random.default_rng(0).choice([*WORDS, "unseen"], 23).tolist()
TEXT = " ".join(TOKENS)
START = "[TEXT START]"


@pytest.fixture(scope="module")
def recurrent():
    cell = ks.BasicLSTMCell(6)
    model = small_model(ks.LanguageModel, cell=cell, num_layers=2, tie_embeddings=True)
    return randomize(model, scale=0.8)


@pytest.fixture(scope="module")
def feed_forward():
    return randomize(small_model(ks.FeedForwardLanguageModel), scale=0.8)


@pytest.fixture(params=["recurrent", "feed_forward"])
def model(request):
    return request.getfixturevalue(request.param)


def whole_pass_nats(model, tokens):
    """The cross-entropy of each token, from one pass with no windows and no padding."""
    ids = [model.output_tokens.index(token) if token in WORDS else 1 for token in tokens]
    return nats_of(model(tf.constant([[START, *tokens[:-1]]]))[0], ids)


def test_a_new_model_need_not_learn_how_common_each_token_is():
    words, [text], nats = by_zipfs_law(2000, (1, 1500))
    keras.utils.set_random_seed(0)
    model = ks.LanguageModel(words, ks.BasicLSTMCell(8), embedding_dim=8)
    tokens = text.split()
    logits = model(tf.constant([[START, *tokens[:-1]]]))[0]
    # Equal odds would cost two nats more.
    assert nats_of(logits, list(map(model.output_tokens.index, tokens))).mean() < nats + 0.4


@pytest.mark.slow
def test_two_layers_learn_with_the_rarest_tokens_first():
    words, drawn, nats = by_zipfs_law(500, (12000, 1))
    keras.utils.set_random_seed(0)
    model = ks.LanguageModel(words[::-1], ks.BasicLSTMCell(32), 32, num_layers=2)
    model.compile(ks.LazyAdam(0.02), metrics=[])
    batches = model.make_dataset(" ".join(f"{word} {word}" for word in drawn), 8, 16)
    assert model.fit(batches, epochs=2, shuffle=False, verbose=0).history["loss"][1] < 0.85 * nats


def test_states_carry_across_batches_and_padding_counts_for_nothing(recurrent):
    recurrent.compile()
    for streams in ([TOKENS[:7], TOKENS[7:15], TOKENS[15:]], [TOKENS]):
        expected = np.concatenate([whole_pass_nats(recurrent, part) for part in streams]).mean()
        dataset = recurrent.make_dataset(TEXT, 3, batch_size=len(streams))
        for _ in range(2):
            logs = recurrent.evaluate(dataset, return_dict=True, verbose=0)
            assert_close(logs["nats"], expected)


def test_training_carries_states_past_a_validation_and_restarts_each_epoch():
    model = randomize(small_model(ks.LanguageModel), scale=0.8)
    model.compile(keras.optimizers.SGD(0.0))
    train, dev = model.make_dataset(TEXT, 6, 1), model.make_dataset("a b c", 6, 1)
    options = {"epochs": 4, "steps_per_epoch": 2, "shuffle": False, "verbose": 0}
    history = model.fit(train.repeat(), validation_data=dev, **options).history
    nats = whole_pass_nats(model, TOKENS)
    assert_close(history["nats"], [nats[:12].mean(), nats[12:].mean()] * 2)
    assert_close(whole_pass_nats(model, TOKENS), nats)


def test_feed_forward_windows_give_every_token_its_whole_context(feed_forward):
    feed_forward.compile()
    logs = feed_forward.evaluate(feed_forward.make_dataset(TEXT, 5, 2), return_dict=True, verbose=0)
    assert_close(logs["nats"], whole_pass_nats(feed_forward, TOKENS).mean())


def test_the_feed_forward_equation(feed_forward):
    network = feed_forward.layers[-1]
    words, hidden = weights_of(network.words), weights_of(network.hidden)
    ids = [feed_forward.output_tokens.index(token) for token in "bca"]
    x = words["embeddings"][ids].ravel() * np.sqrt(5)
    w, u = np.split(words["kernel"], [len(x)], axis=1)
    expected = words["bias"] + w @ x + u @ np.tanh(hidden["bias"] + x @ hidden["kernel"])
    assert_close(feed_forward(tf.constant([list("aabca")]))[0, -1], expected)


def test_steps_give_the_logits_of_the_teacher_forced_pass(model):
    network, tokens = model.layers[-1], tf.constant([[START, *TOKENS[:6]]])
    ids, expected = model.get_layer("tokens_ids")(tokens), model(tokens)
    states = network.states_after(ids[:, :2])
    for position in range(2, 7):
        logits, states = network.step(ids[:, position], states)
        assert_close(logits, expected[:, position])


def test_greedy_generation_takes_the_likeliest_word_after_any_prompt(model):
    prompts = ["", "a", "c  unseen b a é "]
    for prompt, text in zip(prompts, model.generate(prompts, 5, temperature=0), strict=True):
        tokens = text.split()
        assert text.startswith(prompt)
        assert len(tokens) == len(prompt.split()) + 5
        best = np.argmax(model(tf.constant([[START, *tokens]]))[0, :-1, -len(WORDS) :], axis=1)
        assert tokens[-5:] == [WORDS[index] for index in best[-5:]]


def test_sampling_writes_only_words_and_repeats_with_a_seed(model):
    options = {"max_length": 100, "temperature": 20.0}
    text = model.generate(seed=1, **options)
    assert set(text.split(" ")) == set(WORDS)
    assert text == model.generate(seed=1, **options) != model.generate(seed=2, **options)
    assert model.generate(**options) != model.generate(**options)
    assert len(set(model.generate(["a", "a"], seed=1, batch_size=1, **options))) == 2
    assert model.generate("a", 9, top_k=1) == model.generate("a", 9, temperature=0)
    assert model.generate("a b", max_length=0) == "a b"


def test_characters_survive_saving_and_invalid_bytes_are_unknown(tmp_path):
    characters = ["\n", " ", "\r", "日", "😀", "\x00"]
    ks.FeedForwardLanguageModel(characters, 2, split="character").save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert set(model.generate("", 200, seed=0)) == set(characters)
    [(_, labels)] = model.make_dataset("".join(characters), 6)
    assert [model.output_tokens[index] for index in labels[0, 1:]] == characters
    endings = model.generate_in_graph(tf.constant([b"\xff", b"?"]), 3, 0.0).numpy()
    assert endings[0] == endings[1]


def test_tying_drops_the_output_weights():
    tied, apart = (
        small_model(ks.LanguageModel, embedding_dim=6, tie_embeddings=tie) for tie in (True, False)
    )
    assert apart.count_params() - tied.count_params() == 6 * len(tied.output_tokens)


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"top_k": 0}, {"top_p": 0}, {"top_p": 2}, {"max_length": -1}]
)
def test_bad_options_are_named(feed_forward, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        feed_forward.generate("a", **options)


def test_a_dataset_needs_one_text_with_tokens(model):
    with pytest.raises(ValueError, match="no tokens"):
        model.make_dataset(" \n")
    with pytest.raises(TypeError, match="one string"):
        model.make_dataset(["a b"])
