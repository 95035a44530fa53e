import pytest
from pytest import approx

import agentlens as al
from agentlens.loaders.run import Run
from tests.scripted import call, run, traces, turn, values

SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "day": {"type": "string", "format": "date"}},
    "required": ["id"],
}
PUNISH_EXTRAS = "tool_precision tool_f1 tool_selection path_efficiency step_redundancy trajectory_similarity"


def test_tool_sets():
    runs = run("aaxy"), run("ab"), run(), Run(task_id="t", agent="a")
    case = {"expected_tools": ["a", "b"]}
    assert values("tool_precision", *runs, **case) == [approx(1 / 3), 1, None, None]
    assert values("tool_recall", *runs, **case) == [0.5, 1, 0, None]
    assert values("tool_f1", *runs, **case) == [approx(0.4), 1, 0, None]
    assert values("tool_selection", *runs, **case) == [0.5, 1, None, None]


def test_nothing_expected():
    assert values("tool_f1", run(), run("a"), expected_tools=[]) == [1, 0]
    assert values("tool_recall", run(), run("a"), expected_tools=[]) == [1, None]
    assert values("tool_f1", run(), run("a"), must_contain="x") == [None, None]


def test_equivalent_and_ignored_tools():
    case = {"reference": ["a", "b"], "equivalent_tools": [["a", "x"], ["y", "x"]], "ignore_tools": ["t"]}
    for metric in ("tool_f1", "trajectory_match", "trajectory_similarity", "path_efficiency"):
        assert values(metric, run("tytb"), **case) == [1]


@pytest.mark.parametrize("metric", [*PUNISH_EXTRAS.split(), "trajectory_match", "case_score"])
def test_a_partial_reference_does_not_punish_extra_calls(metric):
    assert values(metric, run("ab"), reference=["a"], complete=False) == [None]
    assert values("tool_recall", run("ab"), reference=["a"], complete=False) == [1]


def test_path_lengths():
    runs = run("abc" * 5), run("ab"), run()
    assert values("path_efficiency", *runs, reference=list("abc")) == [approx(0.2), 1, None]
    assert values("step_redundancy", *runs, reference=list("abc")) == [4, 0, 0]
    assert values("step_redundancy", run("a"), reference=[]) == [None]


def test_similarity_is_an_edit_distance():
    assert values("trajectory_similarity", run("sitting"), run(), reference=list("kitten")) == [approx(4 / 7), 0]
    assert values("trajectory_similarity", run(), reference=[]) == [None]


@pytest.mark.parametrize(
    ("mode", "matching"),
    [
        ("exact", {"aba"}),
        ("in order", {"aba", "xabxa"}),
        ("any order", {"aba", "aab"}),
        ("subset", {"aba", "aab", "ab", ""}),
        ("superset", {"aba", "aab", "xabxa", "baaa"}),
    ],
)
def test_trajectory_modes(mode, matching):
    paths = ["aba", "aab", "xabxa", "ab", "baaa", ""]
    found = values(al.metrics.trajectory_match(mode), *map(run, paths), reference=list("aba"))
    assert found == [path in matching for path in paths]


def test_trajectories_compare_arguments():
    runs = [run(call("a", given)) for given in ('{"n": 1.0}', {"n": True}, {"n": "1"})]
    reference = [{"tool": "a", "arguments": {"n": 1}}]
    assert values("trajectory_match", *runs, reference=reference) == [True, False, False]
    assert values("trajectory_match_in_order", *runs, reference=reference) == [True, False, False]
    for mode in ("exact", "in order"):
        assert values(al.metrics.trajectory_match(mode, arguments=False), *runs, reference=reference) == [True] * 3


def test_argument_grades():
    wanted = {"to": "LA", "day": 2, "seat": "aisle"}
    given = [wanted, wanted | {"seat": "any"}, wanted | {"day": 3}, {"to": "NY", "day": 3}, {"to": "LA"}, '{"to": ']
    runs = [*(run(call("book", arguments)) for arguments in given), run("x")]
    case = {"reference": [{"tool": "book", "arguments": wanted}], "tool_schemas": {"book": {"required": ["to", "day"]}}}
    assert values("argument_accuracy", *runs, **case) == approx([1, 2 / 3, 1 / 3, 0, 0, 0, 0])
    assert values("argument_accuracy", run("a"), reference=[]) == [None]


def test_the_pairing_is_the_best_and_not_the_first():
    loose, strict = {"x": {"$any": [1, 2]}, "unit": {"$any": ["m"], "$optional": True}}, {"x": {"$any": [1]}}
    reference = [{"tool": "f", "arguments": loose}, {"tool": "f", "arguments": strict}]
    assert values("argument_accuracy", run(call("f", {"x": 1}), call("f", {"x": 2})), reference=reference) == [1]


def test_every_legal_order_complies():
    order = [["a", "c"], ["b", "c"]]
    assert values("order_compliance", *map(run, ["abc", "bac", "acb", "cabc", "ab"]), order=order) == [1, 1, 0.5, 0, 0]
    assert values("order_compliance", run("ab"), order=order, expected_tools=["a", "b"]) == [1]
    assert values("order_compliance", run("ab"), expected_tools=["a"]) == [None]


def test_schemas_formats_and_predicates():
    given = [{"id": 1, "day": "2026-02-28"}, {"id": 1, "day": "2026-02-30"}, {"id": 9}, {"id": "1"}, '{"id": 1']
    runs = run(*(call("get", arguments) for arguments in given), "x", tools={"get": SCHEMA}), run(call("get"))
    assert values("schema_pass_rate", *runs) == [0.6, None]
    assert values("valid_argument_rate", *runs) == [0.4, None]
    assert values(al.metrics.valid_argument_rate({"get.id": lambda n: n < 5}), runs[0]) == [0.2]


def test_a_schema_that_points_elsewhere_is_not_followed(tmp_path):
    (other := tmp_path / "other.json").write_text('{"type": "object"}', encoding="utf-8")
    summary = al.summarize(traces(run("f", tools={"f": {"$ref": other.as_uri()}})), "schema_pass_rate")
    assert summary.table["estimate"].item() is None
    assert "Calls to f are not checked" in " ".join(summary.notes)


def test_case_score():
    said = turn("Ends in May")
    runs = run("a", said), run("ax", said), run("a", turn("No idea")), run("baa", said), run("a" * 9, said)
    case = {"expected_tools": ["a"], "forbidden_tools": ["x"], "must_contain": ["may"], "max_calls": 2}
    assert values("case_score", *runs, **case) == approx([1, 0, 0.3, 0.7 * 2 / 3 + 0.3 / 2, 0.7])
    assert values("case_pass", *runs, run("aaa", said), **case) == [True, False, False, False, False, True]


def test_a_call_made_early_and_again_in_its_place_is_in_order():
    found = values("trajectory_match_in_order", run("babc"), run("bac"), run("cabca"), run("ba"), reference=list("abc"))
    assert found == [True, False, True, False]


@pytest.mark.parametrize(("wanted", "given"), [(0, -0.0), (10**18, 1e18)])
def test_a_number_is_equal_however_it_is_written_in_every_mode(wanted, given):
    a, reference = call("a", {"x": given}), [{"tool": "a", "arguments": {"x": wanted}}, {"tool": "b"}]
    runs = run(a, "b"), run("b", a, "b"), run("b", a)
    assert values("trajectory_match", *runs, reference=reference) == [True, False, False]
    assert values("trajectory_match_in_order", *runs, reference=reference) == [True, True, False]
    assert values("trajectory_match_any_order", *runs, reference=reference) == [True, False, True]
