import enum
import itertools
import random
import sys
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

import trnlab
from trnlab.cases import labels, sources
from trnlab.cases.errors import UsageError
from trnlab.cases.extras import skip_reason
from trnlab.cases.suite import cases_of


class Mode(enum.IntEnum):
    FAST = 1


def anything(rng, **parameters):
    return trnlab.Case(kernel=print, args=(rng.random(3),), check=bool)


def suffixes(sweep):
    return [row.suffix for row in sweep.rows]


def test_keywords_are_crossed_in_the_order_written():
    sweep = trnlab.sweep(rows=[128, 4096], dtype=["float32", "bfloat16"])(anything)
    assert suffixes(sweep) == [
        "[rows=128,dtype=float32]",
        "[rows=128,dtype=bfloat16]",
        "[rows=4096,dtype=float32]",
        "[rows=4096,dtype=bfloat16]",
    ]


def test_rows_are_crossed_with_keywords_and_may_be_full_only():
    sweep = trnlab.sweep({"s": 1, "d": 2}, trnlab.full({"s": 9, "d": 8}), b=[1, trnlab.full(64)])(anything)
    assert [(row.suffix, row.full_only) for row in sweep.rows] == [
        ("[s=1,d=2,b=1]", False),
        ("[s=1,d=2,b=64]", True),
        ("[s=9,d=8,b=1]", True),
        ("[s=9,d=8,b=64]", True),
    ]


def test_stacked_decorators_add_rows_from_the_top():
    assert suffixes(trnlab.sweep(n=[1])(trnlab.sweep(n=[2])(anything))) == ["[n=1]", "[n=2]"]


def test_a_sweep_without_parameters_is_one_case():
    assert suffixes(trnlab.sweep()(anything)) == suffixes(trnlab.sweep(anything)) == [""]


def test_values_without_a_stable_text_are_told_apart_by_position():
    assert suffixes(trnlab.sweep(v=[np.zeros(3), np.ones(3)])(anything)) == ["[v=#0]", "[v=#1]"]


def test_a_string_is_one_value_and_a_set_is_sorted():
    assert suffixes(trnlab.sweep(t="int8", m={"b", "a"})(anything)) == ["[t=int8,m=a]", "[t=int8,m=b]"]


def test_a_strategy_is_no_part_of_the_id():
    (row,) = trnlab.sweep(n=st.integers(), mode=["a"])(anything).rows
    assert (row.suffix, list(row.strategies), row.params) == ("[mode=a]", ["n"], {"mode": "a"})


@pytest.mark.parametrize(
    ("value", "text", "param"),
    [
        ((1, 4096, 128), "(1,4096,128)", [1, 4096, 128]),
        (np.float32, "float32", "float32"),
        (np.dtype("int8"), "int8", "int8"),
        (ml_dtypes.bfloat16, "bfloat16", "bfloat16"),
        (np.int64(7), "7", 7),
        (1e-7, "1e-07", 1e-7),
        (float("nan"), "nan", "nan"),
        (Mode.FAST, "FAST", "FAST"),
        (None, "None", None),
        ("it's <b>/名 %", "it's <b>/名 %", "it's <b>/名 %"),
        ("a\nb\0\ud800", r"a\nb\x00\ud800", r"a\nb\x00\ud800"),
        (anything, "anything", "anything"),
        (lambda: 0, "#0", "#0"),
        (object(), "#0", "#0"),
        (np.zeros(3), "#0", "#0"),
        (Path("a/b"), "a/b", "a/b"),
        ({2, 1}, "{1,2}", "{1,2}"),
        ({"b": 1, "a": (2,)}, "{b:1,a:(2)}", "{b:1,a:(2)}"),
        (2j, "2j", "2j"),
    ],
    ids=range(19),
)
def test_values_have_stable_text(value, text, param):
    (row,) = trnlab.sweep(v=[value])(anything).rows
    assert (row.suffix, row.params) == (f"[v={text}]", {"v": param})


def test_inputs_depend_on_the_seed_and_the_id_alone():
    sweep = trnlab.sweep()(anything)
    draws = [tuple(sweep.build(case, seed, {}).args[0]) for case, seed in [("a", 0), ("a", 0), ("a", -1), ("b", 0)]]
    assert draws[0] == draws[1]
    assert len(set(draws)) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"rows": []}, "has no cases"), ({"row": [1]}, "do not fit"), ({}, "missing a required argument: 'rows'")],
)
def test_a_grid_that_cannot_work_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trnlab.sweep(**arguments)(lambda rng, rows: None)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs a reference or a check"),
        ({"reference": np.ones(3)}, "reference must be callable"),
        ({"check": bool, "args": np.ones(3)}, r"args=\(x,\)"),
        ({"check": bool, "atol": float("nan")}, "atol must be at least 0"),
        ({"check": bool, "rtol": None}, "rtol must be a number, not None"),
        ({"check": bool, "budget_us": "3"}, "budget_us must be a number"),
        ({"check": bool, "min_launches": {print: 1}}, "kernels' names"),
        ({"check": bool, "warmup": -1}, "warmup must be at least 0"),
        ({"check": bool, "iterations": 0}, "iterations must be at least 1"),
        ({"check": bool, "budget_us": -0.5}, "budget_us must be at least 0"),
    ],
)
def test_a_case_that_cannot_work_is_refused(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trnlab.Case(kernel=print, **fields)


def test_a_case_is_timed_100_times_after_50_and_may_ask_for_once_after_none():
    usual, least = trnlab.Case(kernel=print, check=bool), trnlab.Case(kernel=print, check=bool, warmup=0, iterations=1)
    assert (usual.warmup, usual.iterations, least.warmup, least.iterations) == (50, 100, 0, 1)


def test_a_row_that_is_no_dict_is_refused_even_if_it_is_a_function():
    with pytest.raises(TypeError, match="must be a dict of parameters, not function"):
        trnlab.sweep(anything, {"n": 1})(anything)


@pytest.mark.parametrize(("keywords", "chosen"), [([], True), (["x", "f[n"], True), (["1]$"], True), (["f$"], False)])
def test_a_keyword_is_any_part_of_the_id_and_a_dollar_is_its_end(keywords, chosen):
    assert labels.matches("s/f[n=1]", keywords) == chosen


def test_an_example_is_described_on_one_line_and_cut_only_if_it_is_long():
    drawn = {"x": np.eye(2, dtype=bool), "ids": [7] * 33}
    assert labels.describe_example(drawn) == f"ids=[{'7, ' * 32}...], x=array([[ True, False], [False,  True]])"


def test_a_function_name_used_twice_loses_no_case():
    module = types.ModuleType("twice")
    module.__file__ = "twice.py"
    definition = "import trnlab\n@trnlab.sweep(n=[{}])\ndef f(rng, n): ...\n"
    exec(definition.format(1) + definition.format(2), vars(module))
    assert list(cases_of(module, "twice")) == ["twice/f[n=1]", "twice/f[n=2]"]
    exec(definition.format(2), vars(module))
    with pytest.raises(UsageError, match=r"two cases with the id twice/f\[n=2\]"):
        cases_of(module, "twice")


def test_a_sweep_that_another_module_made_is_not_lost():
    module = types.ModuleType("borrower")
    module.borrowed = trnlab.sweep(n=[1])(anything)
    assert list(cases_of(module, "borrower")) == ["borrower/anything[n=1]"]


def test_inputs_from_the_global_generators_repeat_too():
    torch = pytest.importorskip("torch")
    sweep = trnlab.sweep(
        lambda: trnlab.Case(kernel=print, args=(random.random(), np.random.rand(), float(torch.rand(()))), check=bool)
    )
    first, again, other = (sweep.build("a", seed, {}).args for seed in (0, 0, 1))
    assert first == again
    assert set(first).isdisjoint(other)


def test_a_missing_extra_says_what_to_install():
    assert "pip install 'trnlab[encoder]'" in skip_reason(ModuleNotFoundError(name="transformers"))
    assert skip_reason(pytest.skip.Exception("no gpu")) == "no gpu"
    assert skip_reason(ModuleNotFoundError(name="my_typo")) is None
    with pytest.raises(trnlab.Skip, match="pip install no_such_package"):
        trnlab.require("no_such_package.part")


def test_sources_are_files_folders_or_modules(tmp_path):
    for name, text in {"a/one.py": "@trnlab.sweep", "a/helper.py": "", "b/one.py": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    one = str(Path(tmp_path, "a/one.py").resolve())
    assert sources.resolve(["a", "./a/one.py", "a\\one.py", "pkg.two"], tmp_path) == [one, "pkg.two"]
    with pytest.raises(UsageError, match="two suites are named one"):
        sources.resolve(["a/one.py", "b/one.py"], tmp_path)
    with pytest.raises(UsageError, match="two suites are named one"):
        sources.resolve(["a/one.py", "pkg.one"], tmp_path)
    with pytest.raises(UsageError, match="does not exist"):
        sources.resolve(["missing.py"], tmp_path)


def test_a_folder_of_suites_includes_its_subfolders_but_no_copies(tmp_path):
    kept = ["one.py", "more/deep/two.py"]
    for name in [*kept, "mlruns/1/one.py", ".nox/one.py", "build/lib/one.py", "env/lib/one.py", "env/pyvenv.cfg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text("from trnlab import Case, sweep as grid")
    (tmp_path / "more/loop").symlink_to(tmp_path)
    assert sources.resolve(["."], tmp_path) == [str(tmp_path.resolve() / name) for name in kept]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"rows": range(10**5), "columns": range(10**4)}, "has 1,000,000,000 cases"),
        ({"rows": range(10**21)}, "has 1,000,000,000,000,000,000,000 cases"),
        ({"rows": itertools.count()}, "has at least 100,001 cases"),
        ({f"p{n}": [0, 1] for n in range(40)}, "has 1,099,511,627,776 cases"),
        ({"rows": range(10**12), "columns": []}, "has no cases"),
    ],
    ids=range(5),
)
def test_too_many_cases_are_refused_before_they_are_made(grid, message):
    with pytest.raises(ValueError, match=message):
        trnlab.sweep(**grid)(anything)


def test_the_limit_on_cases_is_for_the_whole_suite(monkeypatch):
    monkeypatch.setattr(sys.modules["trnlab.cases.sweep"], "MAX_CASES", 10)
    suite = {}
    definition = "import trnlab\n@trnlab.sweep(n=range({}))\ndef f(rng, n): ...\n"
    exec(definition.format(6) + definition.format(4), suite)
    with pytest.raises(ValueError, match="has 1 cases beside 10 others"):
        exec(definition.format(1), suite)
