"""The tree examples, on small generated treebanks. ListOps runs in the packaging tests."""

import re

import keras
import nbclient
import nbformat
import pytest

import keras_slstm as ks
from tests.helpers import ROOT, run_python

pytestmark = pytest.mark.slow
WORDS = ["awful", "dull", "plain", "fine", "superb"]


@pytest.fixture
def treebank(tmp_path):
    lines = [f"({n} (2 a) ({n} ({n} {word}) (2 film)))\n" for n, word in enumerate(WORDS)]
    for name, copies in {"train": 100, "dev": 1, "test": 2}.items():
        (tmp_path / f"{name}.txt").write_text("".join(lines * copies))
    return tmp_path


def example(name, *arguments, cwd):
    return run_python(ROOT / "examples" / f"{name}.py", *arguments, cwd=cwd)


@pytest.mark.long
def test_sentiment_with_a_file_of_vectors(treebank):
    (treebank / "glove.txt").write_text("".join(f"{w} {n - 2} 1\n" for n, w in enumerate(WORDS)))
    arguments = "--data", treebank, "--pretrained", "glove.txt", "--output", "model.keras"
    printed = example("sentiment", *arguments, cwd=treebank)
    assert re.fullmatch(r"test accuracy: roots 100.0%, phrases \d+\.\d%", printed.splitlines()[-1])
    model = keras.saving.load_model(treebank / "model.keras")
    assert model.classify(ks.read_trees(treebank / "dev.txt")).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.hub
def test_fine_tuning_learns_under_another_encoder(treebank):
    pytest.importorskip("keras_hub")
    encoder = "--encoder", "hf://sentence-transformers/all-MiniLM-L6-v2", "--layers", 2
    printed = example("fine_tune", "--data", treebank, *encoder, "--epochs", 4, cwd=treebank)
    assert printed.splitlines()[-1] == "test accuracy: roots 100.0%, phrases 100.0%"


def test_sentiment_explains_a_typed_sentence(treebank):
    arguments = "A superb film", "--data", treebank, "--output", "model.keras", "--export", "served"
    *_, explained, last = example("sentiment", *arguments, cwd=treebank).splitlines()
    assert re.fullmatch(r"'A superb film' is very positive \(\d+%\): see sentence-1.png", explained)
    assert last.startswith("test accuracy: roots 100.0%")
    assert (treebank / "sentence-1.png").stat().st_size > 3000
    assert (treebank / "served" / "1" / "saved_model.pb").exists()
    model = keras.saving.load_model(treebank / "model.keras")
    assert model.classify_texts(["A Dull film"]).tolist() == [1]


@pytest.mark.parametrize(
    ("name", "epochs", "low", "high"),
    [("relatedness", 8, 0.7, 1), ("plan_cost", 3, 1, 2), ("code_model", 1, 25, 100)],
)
@pytest.mark.long
def test_the_other_tasks_learn_with_no_data_given(name, epochs, low, high, tmp_path):
    last = example(name, "--epochs", epochs, cwd=tmp_path).splitlines()[-1]
    assert low < float(re.findall(r"\d+\.\d+", last)[-1]) <= high


@pytest.mark.long
def test_the_quick_reproduction_fills_every_row_and_resumes(treebank):
    arguments = "--data", treebank, "--quick", "--output", "results"
    printed = example("reproduce_paper", *arguments, cwd=treebank)
    assert len(re.findall(r"^\| [^|]+ \| \d+\.\d \|", printed, re.MULTILINE)) == 15
    assert (treebank / "results" / "paper.png").stat().st_size > 10_000
    saved = {path: path.stat().st_mtime_ns for path in treebank.glob("results/*.json")}
    assert example("reproduce_paper", *arguments, cwd=treebank) == printed
    assert {path: path.stat().st_mtime_ns for path in treebank.glob("results/*.json")} == saved


@pytest.mark.long
def test_only_the_downward_pass_can_tag_a_word_by_its_head(tmp_path):
    def sentence(head, tag):
        return f"1\t{head}\t_\tX\t_\t_\t0\troot\t_\t_\n2\tsaw\t_\t{tag}\t_\t_\t1\tdep\t_\t_\n\n"

    (tmp_path / "t.conllu").write_text((sentence("the", "NOUN") + sentence("we", "VERB")) * 100)
    printed = example("dependency_tagging", "t.conllu", "t.conllu", cwd=tmp_path)
    assert printed.splitlines()[-1] == "test accuracy: upward 75.0%, both directions 100.0%"


def test_the_notebook_draws_and_exports(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/svg+xml" in output.get("data", {}) for output in outputs) == 2
    assert "positive\n" in [output.get("text") for output in outputs]
