import json

import pytest

from rayshift_postrender import InputError, Manifests, step
from rayshift_postrender.kuberay.conversion import KINDS
from rayshift_postrender.patch_files import load_patches
from rayshift_postrender.reading import load_documents
from rayshift_postrender.steps import load_steps

ODD = """\
# Source: odd.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: odd}\r
x: [on, 010, 1e3, "é\u2028", 1:30]
data:
  text: |+
    --- not a marker

---
--- # nothing here
just text
"""
STREAM = (
    ODD
    + """\
---
# Source: list.yaml
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: key, labels: {app: shop}}, stringData: {a: hunter2}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: t, labels: {rayshift/template: t, rayshift/group: gpu}}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: live, labels: {app: other, rayshift/group: gpu}}}
"""
)
ADD = [{"op": "add", "path": "/spec", "value": {"list": []}}]


@pytest.fixture
def manifests():
    return Manifests.parse(STREAM)


def names(objects):
    return [each["metadata"]["name"] for each in objects]


@pytest.mark.parametrize("text", [STREAM, "", "# only a comment", '{"kind": "A"}{"kind": "B"}', "a: 1\n...\n"])
def test_an_unchanged_stream_is_returned_byte_for_byte(text):
    assert Manifests.parse(text).text() == text


def test_the_neighbours_of_a_patched_document_are_returned_byte_for_byte(manifests):
    manifests.select(group="gpu").patch(ADD)
    assert manifests.text().startswith(f"---\n{ODD}---\n# Source: list.yaml\n")
    assert load_documents(manifests.text().encode(), "out")[-1]["items"][1]["spec"] == {"list": []}


@pytest.mark.parametrize("text", ["kind: A\na: |\n  no newline", json.dumps({"kind": "A", "a": "🙂"}) + "\n"])
def test_adding_an_object_keeps_the_meaning_of_the_one_before(text):
    manifests, new = Manifests.parse(text), {"apiVersion": "v1", "kind": "B"}
    manifests.add(new)
    assert list(Manifests.parse(manifests.text())) == [*Manifests.parse(text), new]


@pytest.mark.parametrize(
    ("aim", "expected"),
    [
        ({"kind": "Deployment"}, ["t", "live"]),
        ({"name": "*d"}, ["odd"]),
        ({"label": "app"}, ["key", "live"]),
        ({"label": "app=shop"}, ["key"]),
        ({"labels": {"app": "other"}, "kind": "Secret"}, []),
        ({"group": "gpu"}, ["t"]),
    ],
)
def test_a_selection_meets_every_condition(manifests, aim, expected):
    assert names(manifests.select(**aim)) == expected


def test_objects_can_be_removed_from_a_list_and_from_the_stream(manifests):
    manifests.select(kind="Deployment").remove()
    manifests.select(name="odd").remove()
    assert names(Manifests.parse(manifests.text())) == ["key"]


def test_a_patch_that_matches_nothing_is_an_error_that_lists_what_there_is(manifests):
    with pytest.raises(InputError, match=r"nothing matches group=gpus\. The groups are: gpu\."):
        manifests.select(group="gpus").patch(ADD)


@pytest.mark.parametrize("kind", KINDS)
def test_a_patch_for_a_converted_kind_says_where_to_aim_instead(manifests, kind):
    with pytest.raises(InputError, match=f"A {kind} is replaced before any patch: aim at a group"):
        manifests.select(kind=kind).patch(ADD)


def test_a_patch_that_misses_a_ray_job_which_was_left_lists_its_name(manifests):
    manifests.add({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "left"}})
    with pytest.raises(InputError, match=r"The names of that kind are: left\."):
        manifests.select(kind="RayJob", name="lift").patch(ADD)


def test_patched_objects_do_not_share_a_value(manifests):
    deployments = manifests.select(kind="Deployment")
    deployments.patch([*ADD, {"op": "add", "path": "/spec/list/-", "value": 1}])
    assert [each["spec"] for each in deployments] == [{"list": [1]}] * 2


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ({"op": "add", "path": "/stringData/b/c", "value": 1}, "on Secret key: it has no /stringData/b"),
        ({"op": "remove", "path": "/stringData/a/b"}, "it has no /stringData/a/b"),
        ({"op": "move", "from": "/nope", "path": "/a"}, "it has no /nope"),
        ({"op": "test", "path": "/stringData/a", "value": "x"}, "a different one"),
        ({"op": "remove", "path": "/kind"}, "no kind"),
        ({"op": "add", "path": "spec", "value": 1}, "not a JSON pointer"),
        ({"op": "add", "path": "/spec"}, "needs a `value`"),
        ({"op": "merge", "path": "/spec"}, "needs an `op`"),
    ],
)
def test_a_failed_patch_says_why_changes_nothing_and_shows_no_secret(manifests, operation, cause):
    with pytest.raises(InputError, match=cause) as caught:
        manifests.select(kind="Secret").patch([*ADD, operation])
    assert "hunter2" not in str(caught.value)
    assert manifests.text() == STREAM


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no patch"),
        ("- {op: remove, path: /a}", "patch 1: it must have exactly two keys"),
        ("{target: {}, patch: []}", "needs at least one of"),
        ("{target: {knid: A}, patch: []}", "unknown key `knid`"),
        ("{target: {labels: {a: 1}}, patch: []}", "must hold text"),
        ("{target: {kind: A}, patch: {spec: {}}}", "a list of operations"),
    ],
)
def test_a_bad_patch_file_is_refused(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_patches(tmp_path / "p.yaml")


@pytest.mark.parametrize(("source", "cause"), [("x = 1", "has no step"), ("def (", "SyntaxError")])
def test_a_bad_file_of_steps_is_refused(tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        load_steps(tmp_path / "mine.py")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda manifests: manifests.select(name="odd").one().update(a={1}), "ConfigMap odd is no longer plain data"),
        (lambda manifests: list(manifests), "returned a list"),
        (lambda manifests: manifests.select(kind="Deployment").one(), "2 objects match"),
        (lambda manifests: manifests.add({"a": 1}), "an apiVersion and a kind"),
    ],
)
def test_a_step_that_misuses_the_manifests_is_named(manifests, function, cause):
    with pytest.raises(InputError, match=f"step <lambda>: .*{cause}"):
        step(function)(manifests)
