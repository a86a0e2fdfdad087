import sysconfig
from pathlib import Path

import pytest

from trnlab.cases.result import Result
from trnlab.report.console import SweepConsole
from trnlab.report.github import annotation
from trnlab.report.summary import Summary
from trnlab.trace import Finding


@pytest.fixture
def shown(capsys, monkeypatch):
    for name in ("GITHUB_ACTIONS", "FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def conclude(*results):
        SweepConsole().conclude(Summary(results))
        SweepConsole().sign_off(Summary(results))
        return capsys.readouterr().out

    return conclude


def result(case="s/f", status="passed", **fields):
    return Result(**{"suite": "s", "case": case, "params": {}, "lnc": 1, "backend": "sim", "status": status} | fields)


def test_times_by_kernel_do_not_crowd_out_a_skip(shown):
    def timed(number):
        return result(f"s/f{number}", by_kernel={name: {"launches": 1, "us": number} for name in "ab"})

    output = shown(*map(timed, range(60)), result("s/last", "skipped", message="needs a device"))
    assert ("by kernel: a 1.0 µs, b 1.0 µs" in output, "skipped: needs a device" in output) == (True, True)


def test_users_text_stays_text(shown):
    output = shown(result("s/f[a=[/bold]:smile:]", "failed", message="\x1b[2Jfirst\n::error::second"))
    assert output.count("s/f[a=[/bold]:smile:]") == 2
    assert "\x1b" not in output
    assert "::error" not in output


def test_no_text_of_a_user_becomes_a_command_to_the_runner(shown):
    output = shown(result("s/f[a=##[error]x]", "skipped", message="not today\n::stop-commands::x"))
    assert "##[" not in output
    assert "::stop" not in output


def test_under_nox_the_command_is_pointed_out(capsys, monkeypatch):
    monkeypatch.setenv("NOX_CURRENT_SESSION", "simulate")
    SweepConsole().sign_off(Summary([result()]))
    assert Path(capsys.readouterr().out.partition("`trnlab` is ")[2].partition(";")[0]).is_file()


def test_no_color_wins_on_a_terminal(shown, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[" in shown(result())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in shown(result())


def test_a_narrow_terminal_lists_parameters_under_their_function(shown, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "50")
    output = shown(*(result(f"attention/reference[shape=(1,{s},128),dtype=float32]") for s in (4096, 5120)))
    assert output.count("attention/reference") == 1
    assert "shape=(1,5120,128) dtype=float32" in output


def test_each_clock_has_its_own_heading(shown):
    assert "estimated µs" in shown(result(metrics={"estimated_latency_us": 1.0}))
    output = shown(result(times_formula=True, metrics={"host_latency_p50_us": 1.0}))
    assert "framework host p50 µs" in output
    assert "estimated" not in output


def test_a_long_sweep_shows_counts_and_what_went_wrong(shown):
    output = shown(*(result(f"s/f[n={n}]", "failed" if n == 7 else "passed") for n in range(2000)))
    assert "1 failed, 1,999 passed" in output
    assert "s/f[n=7]" in output
    assert len(output.splitlines()) < 20


def test_an_annotation_is_one_line_whatever_it_holds():
    finding = Finding("dtype", "warning", "a,b:c.py", 3, "100%\nmore")
    assert annotation(finding) == "::warning file=a%2Cb%3Ac.py,line=3,title=dtype::100%25%0Amore"


@pytest.mark.parametrize("edited", [False, True])
def test_an_installed_copy_is_named_by_its_source_while_they_are_the_same(shown, tmp_path, monkeypatch, edited):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path / "my env"))
    for folder, text in (("my env", "a = 1"), ("src", "a = 22" if edited else "a = 1")):
        (tmp_path / folder / "mine").mkdir(parents=True)
        (tmp_path / folder / "mine/kernel.py").write_text(text)
    finding = Finding("dtype", "warning", str(tmp_path / "my env/mine/kernel.py"), 3, "odd")
    expected = "my env/mine/kernel.py" if edited else "src/mine/kernel.py"
    assert f"\n{expected}:3: warning" in shown(result(findings=[finding]))
    assert f"file={expected},line=3" in annotation(finding)
