"""`trnlab profile`, as a user runs it, and its page in a browser."""

import json
import os

import pytest

import trnlab
from tests.cli.project import Project

SUITE = """
from nki import collectives


@nki.jit
def summed(x):
    out, mine = (nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm) for _ in range(2))
    nisa.dma_copy(dst=mine, src=x)
    collectives.all_reduce(srcs=[mine], dsts=[out], op=nl.add, replica_group=collectives.ReplicaGroup([[0, 1]]))
    return out


@nki.jit
def too_tall(x):
    nisa.memset(nl.ndarray((256, 8), dtype=x.dtype, buffer=nl.sbuf), 0.0)


@nki.jit
def nothing(x):
    return x


@trnlab.sweep()
def layers(rng):
    model = lambda x: scale(scale(scale(x, 1.0), 1.0)[:4])
    return doubling(rng, 1024, 2048, kernel=model, reference=lambda x: 2 * x[:4])


@trnlab.sweep()
def ranks(rng):
    x = trnlab.ByRank(np.ones((2, 128, 64), np.float32))
    return trnlab.Case(kernel=summed, args=(x,), reference=lambda x: [x[0] + x[1]] * 2)


@trnlab.sweep()
def faulty(rng):
    return doubling(rng, kernel=too_tall)


@trnlab.sweep()
def wrong(rng):
    return doubling(rng, reference=lambda x: 3 * x)


@trnlab.sweep()
def empty(rng):
    return doubling(rng, kernel=nothing, reference=lambda x: x)


@trnlab.sweep()
def skipped(rng):
    raise trnlab.Skip("not today")


trnlab.total("step", {"layers": 2.5})
"""
SECRET = "hunter2hunter2hunter2"


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """The project, the command's exit status and output, and its JSON by function."""
    project = Project(tmp_path_factory.mktemp("profile") / "mon café")
    project.suite(SUITE)
    project.edit("kernels.py", "operand0=factor)", f"operand0=factor, name='</script><b>{SECRET}')")
    project.write("mlflow.py", "raise SystemExit('MLflow was imported')")
    arguments = "profile", "--suite", "mine.py", "--lnc", 1, "--jobs", 1, "--json", "p.json", "--html", "p.html"
    with project.start(*arguments, env=os.environ | {"MY_TOKEN": SECRET}) as process:
        output = process.stdout.read()
    entries = json.loads((project.folder / "p.json").read_text())
    return project, process.returncode, output, {entry["case"].removeprefix("mine/"): entry for entry in entries}


def test_launches_add_up_and_a_repeated_one_is_profiled_once(profiled):
    project, _, output, cases = profiled
    layers, step = cases["layers"], cases["step"]
    assert [launch["count"] for launch in layers["launches"]] == [2, 1]
    assert layers["latency_us"] == pytest.approx(sum(each["count"] * each["latency_us"] for each in layers["launches"]))
    assert step["latency_us"] == pytest.approx(2.5 * layers["latency_us"])
    assert step["advice"][0]["gain_us"] == pytest.approx(2.5 * layers["advice"][0]["gain_us"])
    for case in (layers, step, cases["ranks"], cases["empty"]):
        on_path = sum(line["us"] for line in case["critical_path"])
        assert on_path == pytest.approx(case["latency_us"] - case["launch_us"])
    assert {tip["file"] for tip in layers["advice"]} == {str(project.folder / "kernels.py")}
    assert "is the overhead of 3 launches" in output


def test_ranks_have_a_track_for_their_collectives(profiled):
    project, _, _, cases = profiled
    (launch,) = cases["ranks"]["launches"]
    assert "collective" in [engine["engine"] for engine in launch["engines"]]
    assert f"mine.py:{cases['ranks']['critical_path'][0]['line']}" == project.site("mine.py", "all_reduce")
    assert "slowest rank" in cases["ranks"]["caveats"][-1]


def test_a_case_that_fails_says_so_and_fails_the_command(profiled):
    _, status, output, cases = profiled
    assert status == 1
    assert (cases["faulty"]["latency_us"], cases["faulty"]["advice"]) == (None, [])
    assert "No profile: the kernel has an error" in output
    assert "error [tile-limit]" in output
    assert cases["wrong"]["status"] == "failed"
    assert cases["wrong"]["critical_path"]
    assert "the profile of a wrong kernel" in output
    assert "not today" in cases["skipped"]["message"]


def test_no_output_holds_a_secret_of_the_source(profiled):
    project, _, output, _ = profiled
    for text in (output, *((project.folder / name).read_text(encoding="utf-8") for name in ("p.json", "p.html"))):
        assert SECRET not in text


def test_few_cases_are_printed_in_full_with_the_sweeps_estimate(project, capsys):
    project.suite()
    (case,) = trnlab.profile("mine.py", k="rows=256", lnc=2, debug=True).cases
    output = capsys.readouterr().out
    assert case.series.latency_us == case.result.metrics["estimated_latency_us"]
    for part in ("Latency-bound on the launch", "Critical path", "core 1 is as busy", "SBUF: the kernel needs 2 KiB"):
        assert part in output


def test_a_profile_without_arithmetic_says_that_nothing_was_checked(project, capsys):
    project.suite()
    trnlab.profile("mine.py", k="rows=256", lnc=1, debug=True, estimate_only=True, no_advice=True, json="p.json")
    assert json.loads((project.folder / "p.json").read_text())[0]["checked"] is False
    assert "the output was not checked" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"baseline": "main"}, "not tracked"),
        ({"json": "same", "html": "same"}, "the same file"),
        ({"json": "mine.py/p.json"}, "cannot write"),
    ],
)
def test_wrong_options_are_refused_before_anything_runs(project, options, problem):
    project.suite()
    with pytest.raises(trnlab.UsageError, match=problem):
        trnlab.profile("mine.py", **options)


def test_a_click_on_the_source_or_the_timeline_finds_the_other(profiled, browser):
    page, trouble = browser.new_page(viewport={"width": 1300, "height": 1100}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.goto((profiled[0].folder / "p.html").as_uri())
    canvas = page.locator("#timeline [data-drawn] .canvas")
    canvas.wait_for()
    page.locator("#source tr", has_text="</script><b>").click()
    assert page.locator("#chosen").inner_text() == "This line has 32 of the bars."
    page.click("#next")
    assert page.locator("#chosen").inner_text().startswith("Vector: tensor_scalar at")

    page.locator("#source tr", has_text="dma_copy(dst=out").click()
    page.click("#whole")
    canvas.scroll_into_view_if_needed()
    middle = """() => {
        const { view, rows } = shown.timeline, { x_scale, y_scale } = view.frame;
        const place = rows.findIndex((row) => row.engine === "vector"), corner = view.el.getBoundingClientRect();
        return [corner.left + x_scale.compute(rows[place].starts[1] + 0.1), corner.top + y_scale.compute(place + 0.5)];
    }"""
    page.mouse.click(*page.evaluate(middle))
    assert "tensor_scalar" in page.locator("#source [aria-current]").inner_text()
    length = page.evaluate("() => shown.axis.end - shown.axis.start")
    page.mouse.wheel(0, -200)
    page.wait_for_function("(length) => shown.axis.end - shown.axis.start < 0.9 * length", arg=length)

    page.select_option("#case", label="mine/faulty at LNC 1")
    assert "tile-limit" in page.locator("#summary").inner_text()
    assert page.locator("#profile").is_hidden()
    page.select_option("#case", label="mine/ranks at LNC 1")
    page.locator("#idle", has_text="Collective").wait_for()
    page.select_option("#case", label="mine/empty at LNC 1")
    page.locator("#idle", has_text="Collective").wait_for(state="detached")
    assert "only the launch overhead" in page.locator("#summary").inner_text()
    page.close()
    assert trouble == []
