"""The sequence examples, run as a user runs them."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import keras
import pytest

import keras_slstm as ks
from tests.helpers import ROOT, run_python

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "examples"


def run(name, *arguments, cwd):
    return run_python(EXAMPLES / f"{name}.py", *arguments, cwd=cwd)


def score(output, part):
    return float(re.search(rf"{part} (\d+\.\d+)", output.splitlines()[-1])[1])


def test_classify_by_default(tmp_path):
    assert score(run("classify", cwd=tmp_path), "test") > 95
    model = keras.saving.load_model(tmp_path / "runs/classify-1/model.keras")
    [found] = model.classify(["the plot is not dull although the cast is stale"])
    assert model.class_names[found] == "positive"


@pytest.mark.long
def test_generate_by_default(tmp_path):
    assert score(run("generate", cwd=tmp_path), "test") < 1.8


def test_generate_with_the_baseline_on_words_for_a_set_time(tmp_path):
    (tmp_path / "text.txt").write_text("one two three four\n" * 2000)
    flags = ["--feed-forward", 2, "--split", "whitespace", "--minutes", 0.1, "--prompt", "two"]
    assert "two three four one two" in run("generate", "text.txt", *flags, cwd=tmp_path)
    last = keras.saving.load_model(tmp_path / "runs/generate-1/last.keras")
    assert float(last.optimizer.learning_rate) < 0.002


@pytest.mark.long
def test_translate_by_default(tmp_path):
    assert score(run("translate", cwd=tmp_path), "test") > 95
    assert ">tausend<" in (tmp_path / "runs/translate-1/attention.svg").read_text()


@pytest.mark.long
def test_a_killed_run_resumes_with_its_own_settings(tmp_path):
    flags = ["--epochs", "12", "--units", "16", "--output", "mine"]
    command = [sys.executable, "-u", EXAMPLES / "classify.py", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("Epoch 3"))
        process.kill()
    output = run("classify", "--resume", "mine", "--skip-test", cwd=tmp_path)
    assert "Epoch 1/" not in output
    assert "Epoch 12/" in output
    assert "test" not in output.splitlines()[-1]
    last = keras.saving.load_model(tmp_path / "mine/last.keras")
    assert int(last.optimizer.iterations) == 12 * int(re.search(r"(\d+)/\1 - ", output)[1])

    again = run("classify", "--resume", "mine", cwd=tmp_path)
    assert "Epoch" not in again
    assert score(again, "dev") == score(output, "dev")
    assert score(again, "test") > 0


def test_a_run_is_never_overwritten_or_mixed_with_another(example, tmp_path, capsys):
    def start(*arguments, name="classify", data="rows"):
        module = example(name, *arguments)
        started = module.Run(module.make_parser())
        started.start(data, lambda: ks.SequenceClassifier(["a"], 2))
        return started.folder

    first = start()
    assert start() != first
    for arguments, name, message in [
        (["--output", first], "classify", "is not empty"),
        (["--resume", first, "--units", 7], "classify", "started with units=64, not 7"),
        (["--resume", first], "generate", "a run of classify.py"),
        (["--resume", tmp_path], "classify", "nothing to resume"),
    ]:
        with pytest.raises(SystemExit):
            start(*arguments, name=name)
        assert message in capsys.readouterr().err
    with pytest.raises(ValueError, match="data have changed"):
        start("--resume", first, data="other rows")


@pytest.mark.long
def test_compare_cells_goes_on_from_its_saved_results(tmp_path):
    flags = ["--text-steps", 20, "--recall-steps", 150, "--delays", 3, "--cells", "elman"]
    first = run("compare_cells", *flags, cwd=tmp_path)
    second = run("compare_cells", *flags, "simple-gru", cwd=tmp_path)
    assert "ElmanCell:" not in second
    assert first.splitlines()[-1] == second.splitlines()[-2]
    scores = json.loads((tmp_path / "runs/compare_cells.json").read_text())["scores"]
    assert scores["SimpleGRUCell"]["Recall after 3, %"] > 90


def test_parallel_files_must_line_up(example, tmp_path):
    def read(source, target):
        (tmp_path / "a").write_bytes(source.encode())
        (tmp_path / "b").write_bytes(target.encode())
        return example("translate").read_pairs(["a", "b"], "utf-8")

    assert read("\ufeffx\r\n\r\ny\u2028z\r\n\r\n", "1\n\n2") == [("x", "1"), ("y\u2028z", "2")]
    with pytest.raises(ValueError, match="a has 2 lines and b has 1"):
        read("x\ny", "1")
    with pytest.raises(ValueError, match="b, line 2: empty"):
        read("x\ny\nz", "1\n\n3")


def test_tokens_stay_text_in_the_attention_plot(example, tmp_path):
    tokens = [r"$\bad{$", "<b>&", "日本"]
    model, text = ks.Seq2Seq(tokens, tokens, ks.ElmanCell(4)), " ".join([*tokens, "\x07"])
    example("translate").plot_attention(model, text, text, tmp_path / "plot.svg")
    assert {*tokens, r"\x07"} <= set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


@pytest.mark.parametrize(("dev_first", "order"), [(False, (0, 1, 2)), (True, (1, 0, 2))])
def test_the_parts_of_a_text_do_not_overlap(example, dev_first, order):
    text = " ".join(map(str, range(1000, 2000)))
    parts = example("generate").split_text(text, "whitespace", dev_first)
    assert "".join(parts[index] for index in order) == text
    assert [len(part.split()) for part in parts] == pytest.approx([873, 27, 100], abs=1)
