import gzip
import io
import zipfile

import pytest

from keras_slstm.trees import Tree, iter_trees, read_trees

TREE = Tree(["café"], [[]], ["X"])
TEXTS = {"a.txt": "(X café)\r\n", "a.CONLLU": "1\tcafé\t_\tX\t_\t_\t0\troot\t_\t_\r\n\r\n"}


@pytest.mark.parametrize("name", TEXTS)
def test_every_kind_of_source(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(TEXTS[name].encode("utf-8-sig"))
    packed = tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    tree = TREE if name == "a.txt" else Tree(["café"], [[]], ["X"], ["root"])
    assert read_trees(path) == read_trees(str(path)) == read_trees(packed) == [tree]
    with path.open("rb") as binary, path.open(encoding="utf-8") as text, gzip.open(packed) as gz:
        for file in (binary, text, gz):
            assert read_trees(file) == [tree]
            assert not file.closed


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    path = tmp_path / "a.txt"
    path.write_text("(X a)\n" * 5000 + "(X café)\n", encoding=encoding)
    line = 5001 if encoding == "cp1252" else 1
    with pytest.raises(ValueError, match=rf"a\.txt, line {line}: .*not UTF-8.*`encoding`"):
        read_trees(path)
    assert read_trees(path, encoding=encoding)[-1] == TREE


def test_a_cut_off_archive_is_refused(tmp_path):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress(b"(X a)\n" * 100)[:-10])
    with pytest.raises(ValueError, match=r"a\.txt\.gz, line \d+: bad gzip"):
        read_trees(path)


def test_one_broken_byte_is_not_blamed_on_the_encoding(tmp_path):
    (tmp_path / "a.txt").write_bytes("(X café)\n".encode() + b"(X caf\xc3)\n")
    with pytest.raises(ValueError, match=r"line 2: .*repair that line or, if the whole file"):
        read_trees(tmp_path / "a.txt")


def test_an_archive_is_called_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "(X a)")
    with pytest.raises(ValueError, match=r"a\.zip is an archive; unpack it"):
        read_trees(tmp_path / "a.zip")


def test_iter_trees_streams():
    file = io.StringIO("(X café)\n" * 100)
    assert next(iter_trees(file)) == TREE
    assert len(file.readlines()) > 90


def test_an_empty_file_has_no_trees():
    assert read_trees(io.StringIO(" \n")) == read_trees(io.StringIO(""), "conllu") == []


def test_formats_are_explained():
    with pytest.raises(ValueError, match='format="conllu"'):
        read_trees(io.StringIO(TEXTS["a.CONLLU"]))
    with pytest.raises(ValueError, match="`format` must be"):
        iter_trees("a.txt", format="json")
