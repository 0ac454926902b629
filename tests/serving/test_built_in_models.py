"""The string signatures, each in the C++ loader."""

import functools
import re

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.serving.server import Server
from tests.snippets import blocks_of

WORDS = ["a", "fine", "dull", "film"]
LIMITS = ks.ServingLimits(max_bytes=99, max_nodes=7, max_tokens=5, max_length=6, max_beam_width=5)
TREES = ["(3 (2 a) (4 (3 fine) (2 film)))", "( (1 dull) )", "(2 (2 an) (2 é))"]
TEXTS = ["a fine film", "", "dull unknown"]
BAD_TREES = {
    b"": "holds no tree",
    b"(2 (2 a)": "unclosed",
    b"(2 a))": "extra",
    b"a fine film": "outside the tree",
    b"(2 a) (2 b)": "more than one tree",
    b"(2 ())": "empty bracket",
    b"(2 a b c)": "more than 2 children",
    b"(2 \xff)": "not UTF-8",
    b"(2 " * 8 + b"a" + b")" * 8: "max_nodes=7",
    b"(" * 10_000_000: "max_bytes=99",
}
BAD_TEXTS = {b"a " * 6: "max_tokens=5", b"\xff": "not UTF-8", b"a" * 100: "max_bytes=99"}
SMALL = {"cell": ks.SimpleGRUCell(4), "embedding_dim": 4}
MODELS = {
    "trees": lambda: ks.TreeClassifier(
        WORDS, 3, ks.SLSTMCell(4, inner_inputs=False), 4, class_names=list("xyz"), subword_buckets=9
    ),
    "texts": lambda: ks.SequenceClassifier(WORDS, 3, bidirectional=True, **SMALL),
    "generate": lambda: ks.LanguageModel(WORDS, **SMALL),
    "window": lambda: ks.FeedForwardLanguageModel(WORDS, 2, embedding_dim=4),
    "translate": lambda: ks.Seq2Seq(WORDS, WORDS, **SMALL),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    @functools.cache
    def serve(name):
        model = randomize(MODELS[name](), scale=1.0)
        server = Server(ks.export_for_serving(model, tmp_path_factory.mktemp(name), LIMITS))
        assert server.unservable_ops() == []
        return model, server

    return serve


def texts_of(array):
    return [text.decode() for text in array]


def good_rows(server, name, good, bad):
    """The answer for `good`, once it is seen to be the same alone and among `bad` rows."""
    batches = [good, [*bad, *good], list(bad), *[[text] for text in good], []]
    requests = [("serving_default", {name: batch}) for batch in batches]
    warm_ups = list(server.warm_up_requests())
    assert {name for name, _ in warm_ups} == set(server.signatures) - {"__saved_model_init_op"}
    answers = server.run(requests + warm_ups).answers
    assert not [answer for answer in answers if isinstance(answer, str)]
    answer, mixed, only_bad, *alone, empty = answers[: len(batches)]

    assert not any(answer["error"])
    for cause, error in zip(bad.values(), texts_of(only_bad["error"]), strict=True):
        assert cause in error
    for key, values in answer.items():
        same = np.testing.assert_equal if values.dtype == object else assert_close
        same(mixed[key], np.concatenate([only_bad[key], values]))
        same(np.concatenate([row[key] for row in alone]), values)
        assert len(empty[key]) == 0
        blank = {"classes": -1, "probabilities": 0}.get(key, b"")
        assert key == "error" or (only_bad[key] == blank).all()
    return answer


def test_tree_classifier(served):
    model, server = served("trees")
    answer = good_rows(server, "trees", TREES, BAD_TREES)
    trees = [ks.Tree.from_brackets(text) for text in TREES]
    logits = model.predict(ks.tree_dataset(trees, labels=None), verbose=0)["root"]
    assert_close(answer["probabilities"], keras.ops.softmax(logits))
    assert answer["classes"].tolist() == model.classify(trees).tolist()
    assert texts_of(answer["class_names"]) == ["xyz"[index] for index in answer["classes"]]
    assert_close(server.run([server.parse(ks.request_body(trees))]).answers[0]["root"], logits)


def test_large_and_uneven_requests_get_each_rows_own_answer(served):
    for name, key, rows in [("trees", "trees", TREES * 3000), ("translate", "texts", TEXTS * 60)]:
        server = served(name)[1]
        few, many = server.ask({key: rows[:3]}, {key: [*rows, "a" * 300]})
        assert b"max_bytes" in many["error"][-1]
        for output, values in few.items():
            same = np.testing.assert_equal if values.dtype == object else assert_close
            same(many[output][:-1], np.concatenate([values] * (len(rows) // 3)))


def test_the_padded_signature_bounds_bytes_and_names_a_tree_of_a_large_request(served):
    server = served("trees")[1]
    _, good = server.parse(ks.request_body([ks.Tree.from_brackets(TREES[0])]))
    long = {**good, "tokens": [["a" * 50] * 5]}
    many = {name: rows * 8000 for name, rows in good.items()}
    broken = {**many, "children": [*many["children"][1:], [[9, -1]] * 5]}
    one, *answers = server.ask(good, many, long, broken, signature="padded")
    assert_close(answers[0]["root"], np.repeat(one["root"], 8000, axis=0))
    assert "In row 0, tokens has 250 bytes, which is more than max_bytes=99" in answers[1]
    assert "In tree 7999, node 0 has child 9" in answers[2]


def test_a_request_of_the_wrong_rank_is_told_so(served):
    server = served("trees")[1]
    (answer,) = server.ask({"trees": [[TREES[0]]]})
    assert re.search(r"invalid argument.*trees needs rank 1.*has rank.*2", answer)
    _, good = server.parse(ks.request_body([ks.Tree.from_brackets(TREES[0])]))
    (answer,) = server.ask({**good, "children": [[0, 1]]}, signature="padded")
    assert "children needs rank 3" in answer


def test_the_batching_settings_pad_and_never_split(served):
    settings = (served("trees")[1].path / "batching_params.pbtxt").read_text().splitlines()
    assert "pad_variable_length_inputs: true" in settings
    assert "enable_large_batch_splitting { value: false }" in settings


def test_sequence_classifier(served):
    model, server = served("texts")
    answer = good_rows(server, "texts", TEXTS, BAD_TEXTS)
    assert_close(answer["probabilities"], model.probabilities(TEXTS))


@pytest.mark.parametrize("name", ["generate", "window"])
@pytest.mark.cases(1)
def test_language_models(served, name):
    model, server = served(name)
    endings = texts_of(good_rows(server, "prompts", TEXTS, BAD_TEXTS)["continuations"])
    expected = model.generate(TEXTS, max_length=6, temperature=0)
    assert [f"{a} {b}".strip() for a, b in zip(TEXTS, endings, strict=True)] == expected

    request = {"prompts": ["a"] * 4, "max_length": [7, 5, 5, 2], "temperature": [9, 9, np.nan, 9]}
    request |= {"top_k": [0, 3, 0, 0], "top_p": [1.0] * 4, "seed": [1, 2, 3, 4]}
    (answer,) = server.ask(request, signature="with_options")
    assert texts_of(answer["error"]) == [
        "max_length must be from 0 to 6",
        "",
        "temperature must be from 0 to 1000",
        "",
    ]
    assert f"a {answer['continuations'][1].decode()}" == model.generate("a", 5, 9, top_k=3, seed=2)
    assert f"a {answer['continuations'][3].decode()}" == model.generate("a", 2, 9, seed=4)


def test_seq2seq(served):
    model, server = served("translate")
    answer = good_rows(server, "texts", TEXTS, BAD_TEXTS)
    assert texts_of(answer["translations"]) == model.translate(TEXTS, max_length=6)

    request = {"texts": [TEXTS[0]] * 2, "beam_width": [10**9, 2], "max_length": [3, 3]}
    (answer,) = server.ask({**request, "length_penalty": [1.0, 2.0]}, signature="with_options")
    assert texts_of(answer["error"]) == ["beam_width must be from 1 to 5", ""]
    assert texts_of(answer["translations"]) == ["", *model.translate(TEXTS[:1], 2, 2.0, 3)]


def test_the_requests_in_the_manual_fit_the_signatures(served):
    lines = "".join(blocks_of("docs/serving.md", "sh"))
    requests = re.findall(r"models/(\w+):predict\s+\\?\s*-d '(.*?)'", lines, re.DOTALL)
    assert len(requests) == lines.count("curl") >= 4
    for name, body in requests:
        _, server = served({"sentiment": "trees"}.get(name, name))
        (answer,) = server.run([server.parse(body)]).answers
        assert not any(answer.get("error", []))


@pytest.mark.slow
@pytest.mark.long
def test_10000_requests_from_8_threads(served):
    model, server = served("trees")
    rng, bad = np.random.default_rng(0), list(BAD_TREES)[:-1]
    texts = [
        bad[n // 10 % len(bad)] if n % 10 == 0 else TREES[rng.integers(3)] for n in range(10_000)
    ]
    run = server.run([("serving_default", {"trees": [text]}) for text in texts], threads=8)
    logits = model(ks.tree_tensors(map(ks.Tree.from_brackets, TREES)))["root"]
    expected = dict(zip(TREES, keras.ops.softmax(logits).numpy(), strict=True))
    for text, answer in zip(texts, run.answers, strict=True):
        if text in expected:
            assert np.abs(answer["probabilities"][0] - expected[text]).max() < 1e-5
        else:
            assert BAD_TREES[text] in answer["error"][0].decode()
    assert run.memory[-1] - run.memory[2] < 5 * 2**20
