import json
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rayshift_postrender import reading
from rayshift_postrender.errors import InputError
from rayshift_postrender.reading import load_documents, split_documents
from rayshift_postrender.writing import dump

TEXT = "# café\na: |\n  one\n  two 🙂\n---\n---\nb: 1\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


def load(text):
    return load_documents(text.encode(), "in.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_saved_on_windows_read_the_same(encoding, newline):
    data = TEXT.replace("\n", newline).encode(encoding)
    assert load_documents(data, "in.yaml") == [{"a": "one\ntwo 🙂\n"}, {"b": 1}]
    assert [each.text.split()[0] for each in split_documents(data, "in.yaml")] == ["#", "---", "---"]


def test_it_reads_the_same_without_libyaml(monkeypatch):
    expected = split_documents(TEXT.encode(), "in.yaml")
    monkeypatch.setattr(reading, "_PARSER", yaml.BaseLoader)
    assert split_documents(TEXT.encode(), "in.yaml") == expected


def test_json_that_yaml_parsers_refuse_is_read():
    assert load(json.dumps({"a": "🙂"}, indent="\t") + '\n{"b": 1}') == [{"a": "🙂"}, {"b": 1}]


def test_changing_an_aliased_value_changes_one_place():
    (data,) = load("a: &x {k: [1]}\nb: *x\nc: {<<: *x}")
    data["a"]["k"].append(2)
    assert data["b"] == data["c"] == {"k": [1]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(BOMB, "aliases expand", id="aliases"),
        pytest.param(MERGE_BOMB, "aliases expand", id="merges"),
        pytest.param("[" * 200_000, "levels deep", id="deep JSON"),
        pytest.param("[" * 200 + "]" * 200, "levels deep", id="valid deep JSON"),
        pytest.param("a: " + "[" * 200_000, "levels deep", id="deep YAML"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: 1\nb: {{ .Values.x }}", "line 2: a key is"),
        ("a: .inf", "Quote it"),
        ("a: \x07", "control character"),
        ("a:\xa0hunter2\nb: 1", "no-break space"),
        ("a:\n\tb: hunter2", "line 2: .*not tabs"),
        ("```yaml\na: hunter2\n```", "line 1: .*Markdown fences"),
        ("a: 1\n b: hunter2: x", "line 2: not valid YAML"),
    ],
)
def test_bad_input_is_refused_at_once_and_not_quoted(text, cause):
    started = time.process_time()
    with pytest.raises(InputError, match=f"in.yaml.*{cause}") as caught:
        load(text)
    assert time.process_time() - started < 1
    assert "hunter2" not in str(caught.value)


def test_oversized_input_is_refused_unread():
    with pytest.raises(InputError, match="larger than 64 MiB"):
        load_documents(b"\xff" * (reading.MAX_BYTES + 1), "in.yaml")


def test_source_code_is_written_as_a_block():
    assert dump({"code": "if é: \n\tpass\n"}) == "code: |\n  if é: \n  \tpass\n"


TEXTS = st.text() | st.text(" \t\n\r#:-.019eExo_yn'\"\x85\ufeff")


@settings(deadline=None)
@given(st.dictionaries(TEXTS, TEXTS | st.lists(TEXTS | st.booleans() | st.integers(-(2**63), 2**63), max_size=3)))
def test_what_is_written_reads_back_the_same(data):
    assert load(dump({"a": data})) == [{"a": data}] == [yaml.safe_load(dump({"a": data}))]
