"""Findings and slowdowns inside helpers name the calls that led there, on every surface."""

import json
from dataclasses import replace

import pytest

from tests.gate.results import Lab, result
from tests.trace import kernels
from tests.trace.kernels import X, line_of, nisa, nl, stored
from trnlab import sim
from trnlab.backends.launches import Tally, price_traces
from trnlab.cases.result import Result
from trnlab.gate import blame
from trnlab.report import html, markdown
from trnlab.report.console import SweepConsole
from trnlab.report.github import annotate
from trnlab.report.summary import Summary


def run(**settings):
    return sim.run(kernels.add, (X,), settings)


def calls(finding, kernel):
    """Each frame's function, with the outermost line counted from the kernel's first."""
    return finding.stack[0].line - kernel.__code__.co_firstlineno, [frame.function for frame in finding.stack]


@pytest.mark.parametrize("lnc", [1, 2])
def test_a_finding_is_one_for_its_line_with_a_count_and_its_first_stack(lnc):
    launch = sim.run(kernels.add, (X,), {"second": 64, "stop": 999}, lnc=lnc)
    (finding,) = [finding for finding in launch.findings if finding.rule == "slice-clamped"]
    expected = [("add", "second"), ("load_scaled", "inner"), ("load_tile", "load")]
    assert [(at.file, at.function, at.line) for at in finding.stack] == [
        (kernels.__file__, function, line_of(mark)) for function, mark in expected
    ]
    assert (finding.line, finding.count) == (line_of("load"), 4 * lnc)


def test_a_case_counts_a_finding_over_launches_whose_messages_differ():
    tally, case = Tally(1, timed=True), result()
    for stop in (200, 300):
        tally.add(run(second=128, stop=stop))
    tally.fill(case)
    assert [(finding.count, "200" in finding.message) for finding in case.findings] == [(4, True)]


def test_an_unwritten_read_is_blamed_on_the_call_whose_values_reach_the_output():
    def doubled(tile):
        return nl.multiply(tile, 2.0)

    def kernel():
        doubled(nl.ndarray((4, 4), nl.float32))
        tile = doubled(nl.ndarray((4, 4), nl.float32))
        return stored(tile), stored(tile)

    (finding,) = sim.run(kernel).findings
    assert (calls(finding, kernel), finding.count) == ((2, ["kernel", "doubled"]), 1)


def test_an_unwritten_read_is_still_found_after_hundreds_of_harmless_calls(tmp_path):
    harmless = "    doubled(nl.ndarray((4, 4), nl.float32))\n" * 300
    source = f"def kernel():\n{harmless}    return stored(nl.add(nl.ndarray((4, 4), nl.float32), 1.0))"
    names = {"nl": nl, "stored": stored, "doubled": lambda tile: nl.multiply(tile, 2.0)}
    exec(compile(source, str(tmp_path / "long.py"), "exec"), names)
    assert [finding.line for finding in sim.run(names["kernel"]).errors] == [302]


@pytest.mark.parametrize(("step", "rule"), [(0, "python-exception"), (-1, "not-a-tensor")])
def test_what_stops_a_kernel_has_its_stack_and_counts_once(step, rule):
    def helper():
        nisa.memset(range(0, 1, step), 0.0)

    def kernel():
        return [helper() for _ in range(2)]

    (finding,) = sim.run(kernel).errors
    assert (finding.rule, calls(finding, kernel), finding.count) == (rule, (1, ["kernel", "helper"]), 1)


def test_a_finding_from_reading_a_helpers_source_gets_the_call_that_ran():
    def helper(x, *, step):
        return kernels.load_tile(x, step)

    def kernel(x):
        return stored(helper(x, step=256))

    (finding,) = sim.run(kernel, (X,)).findings
    assert (finding.rule, calls(finding, kernel)) == ("keyword-only-parameter", (1, ["kernel", "helper"]))


def test_a_device_loop_is_named_by_the_kernels_own_line():
    def kernel():
        tiles = []
        nl.fori_loop(0, 1, lambda _: tiles.append(nl.zeros((4, 4), nl.float32)))
        return stored(tiles[0])

    assert f"device loop of line {kernel.__code__.co_firstlineno + 2}," in sim.run(kernel).errors[0].message


def test_a_lines_cost_is_shared_out_among_its_calls():
    estimate = run(second=32).estimate
    (line,) = [line for line in estimate.lines if line.line == line_of("load")]
    assert [(call.stack[0].line, call.count) for call in line.calls] == [(line_of("first"), 1), (line_of("second"), 8)]
    assert line.busy_us == pytest.approx(sum(call.busy_us for call in line.calls))
    assert set(line.calls) < set(estimate.calls)
    assert sum(call.count for call in estimate.calls) == sum(line.count for line in estimate.lines) == 12


def profile(**settings):
    return price_traces([run(**settings).trace]).profile


def place(mark):
    return f"kernels.py:{line_of(mark)}"


@pytest.mark.parametrize(
    ("before", "after", "chain"),
    [
        ({}, {"first": 16}, ["first"]),
        ({}, {"second": 16}, ["inner", "second"]),
        ({"first": 4}, {"first": 4, "second": 32}, ["inner", "second"]),
    ],
    ids=["first", "second", "the cheaper"],
)
def test_the_call_that_got_slower_is_named(before, after, chain):
    old, new = profile(**before), profile(**after)
    for (cause,) in (blame.explain(old, new), blame.explain(new, old, slower=False)):
        assert cause.startswith(f"{place('load')} dma_copy")
        assert cause.endswith(f"µs, called from {', from '.join(map(place, chain))}")


def test_of_two_calls_that_read_alike_and_have_moved_the_slower_is_named(tmp_path):
    def profile_of(name, padding, steps):
        path, names = tmp_path / name, {"load_tile": kernels.load_tile}
        path.write_text("def kernel(x, steps):\n" + "\n" * padding + "    load_tile(x, steps.pop(0))\n" * 3)
        exec(compile(path.read_text(), str(path), "exec"), names)
        return sim.run(lambda x: names["kernel"](x, list(steps)), (X,)).estimate.lines

    (cause,) = blame.explain(profile_of("old.py", 0, (256, 256, 256)), profile_of("new.py", 5, (256, 16, 256)))
    assert "called from new.py:8, from" in cause
    assert "other call" not in cause


def test_calls_that_all_got_slower_are_one_cause():
    (cause,) = blame.explain(profile(), profile(first=16, second=32))
    assert cause.endswith(f"called from {place('first')} (and by 1 other call)")


def test_a_result_stored_without_stacks_loads_and_no_call_is_guessed():
    stored_result = json.loads(result(profile=profile(), findings=run(stop=999).findings).model_dump_json())
    for line in stored_result["profile"]:
        del line["calls"]
    del stored_result["findings"][0]["stack"], stored_result["findings"][0]["count"]
    old = Result.model_validate_json(json.dumps(stored_result))
    assert ([at.line for at in old.findings[0].stack], old.findings[0].count) == ([line_of("load")], 1)
    (cause,) = blame.explain(old.profile, profile(second=16))
    assert cause.startswith(f"{place('load')} dma_copy: 2 -> 17 transfers")
    assert "called from" not in cause
    assert blame.same_instructions(old.profile, profile())
    assert old.profile == [replace(line, calls=()) for line in profile()]


def priced(launch):
    case = result(findings=launch.findings, code_hash=str(launch.instruction_count))
    price_traces([launch.trace]).fill(case)
    return Result.model_validate_json(case.model_dump_json())


@pytest.mark.parametrize("settings", [{"stop": 999}, {"second": 8}], ids=["finding", "slowdown"])
def test_every_surface_names_the_chain(settings, capsys, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    lab = Lab()
    lab.sweep([priced(run())])
    lab.sweep([priced(run(**settings))])
    judged = lab.gate.judge(priced(run(**settings)))
    summary = Summary([judged])
    SweepConsole().conclude(summary)
    (annotation,) = annotate(Summary([judged]))
    assert f"line={line_of('load')}," in annotation
    for text in (capsys.readouterr().out, annotation, markdown.render(summary), html.render(summary)):
        assert place("inner") in text
        assert place("second") in text
