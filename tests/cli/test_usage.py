import os
import subprocess
import sys

import pytest

from trnlab.cli import COMMANDS


def test_help_and_a_bare_import_load_nothing_heavy():
    code = (
        "import sys, trnlab.cli; trnlab.cli.main(['--help'], standalone_mode=False);"
        "assert not {'mlflow', 'torch', 'numpy'} & set(sys.modules);"
        "trnlab.sim.install, trnlab.gate.judge_latency, trnlab.sweep, trnlab.Case, trnlab.Skip;"
        "assert not {'mlflow', 'torch'} & set(sys.modules)"
    )
    assert "simulate" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_help_has_an_example(project, command):
    outcome = project.trnlab(*command, "--help")
    assert outcome.status == 0
    assert f"trnlab {''.join(command)}" in outcome.output.partition("Example")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--nonsense"], "--nonsense"),
        (["--lnc", "3"], "'3' is not one of"),
        (["--lnc", "2", "--target", "trn1"], "trn1 has no LNC 2"),
        (["--jobs", "0"], "--jobs"),
        (["--timeout", "nan"], "--timeout"),
        (["--suite", "missing.py"], "missing.py does not exist"),
        (["--suite", "no_such_module"], "no file, no module"),
        (["--suite", "kernels.py"], "has no sweep"),
        (["-k", "mine/doubel"], "did you mean mine/double?"),
        (["--baseline", "no-such-ref"], "neither a run"),
        (["--junit", "kernels.py/out.xml"], "cannot write"),
        (["--ray", "nowhere"], "HOST:PORT"),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_wrong_usage_gives_one_message_and_exit_2(project, arguments, message):
    project.suite()
    outcome = project.simulate(*arguments)
    assert (outcome.status, outcome.output.count("Error"), outcome.results) == (2, 1, [])
    assert message in outcome.output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("import my_typo", "No module named 'my_typo'"),
        ("raise SystemExit(0)", "SystemExit"),
        ("raise GeneratorExit", "GeneratorExit"),
        ("os.abort()", "killed by signal 6"),
        ("while True: pass", "timed out"),
    ],
)
def test_a_suite_that_does_not_import_is_named_with_its_line(project, monkeypatch, line, message):
    monkeypatch.setattr("trnlab.execution.runner._LEAST_IMPORT_S", 3)
    project.suite(line)
    outcome = project.simulate("--timeout", 1, "--no-track")
    assert outcome.status == 2
    assert project.site("mine.py", line) in outcome.output
    assert message in outcome.output
    assert "Traceback" not in outcome.output


def test_a_temporary_folder_that_cannot_be_used_is_an_unfit_environment(project, monkeypatch):
    project.suite()
    monkeypatch.setattr("tempfile.tempdir", str(project.folder / "gone"))
    outcome = project.simulate()
    assert (outcome.status, str(project.folder / "gone") in outcome.output) == (3, True)


@pytest.mark.skipif(sys.platform == "darwin", reason="paths are always UTF-8 there")
def test_a_path_that_the_locale_cannot_decode_is_named(project):
    project.suite()
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with project.start("simulate", "--suite", "mine.py", env=os.environ | ascii_locale) as process:
        assert "set PYTHONUTF8=1" in process.communicate()[0]
    assert process.returncode == 2


def test_list_prints_ids_without_running_a_sweep_function(project):
    project.suite("@trnlab.sweep(n=[1, 2, trnlab.full(3)])\ndef f(rng, n): os.abort()", name="sub/mine.py")
    project.write("needy.py", "import trnlab\ntrnlab.require('no_such_package')")
    project.write("pyproject.toml", "[tool.trnlab]\nsuites = ['sub/mine.py', 'needy.py']")
    skip = "needy/* is skipped: needs no_such_package, which is not installed: pip install no_such_package"
    assert project.trnlab("list").output.splitlines() == ["mine/f[n=1]", "mine/f[n=2]", skip]
    assert project.trnlab("list", "--full", "-k", "n=3").output == "mine/f[n=3]\n"
    assert project.trnlab("list", "-k", "n=1]$").output == "mine/f[n=1]\n"
    assert "only with --full" in project.trnlab("list", "-k", "n=3").output


def test_suites_import_as_their_authors_expect(project):
    sweep = "import trnlab\n{}\n@trnlab.sweep(n=[N])\ndef f(rng, n): ..."
    for folder, number in (("a", 1), ("b", 2), ("package", 3)):
        project.write(f"{folder}/helper.py", f"N = {number}")
    project.write("a/first.py", sweep.format("from helper import N"))
    project.write("b/json.py", sweep.format("from helper import N"))
    project.write("platform.py", "raise SystemExit('this is not the standard library')")
    project.write("package/__init__.py", "")
    project.write("package/third.py", sweep.format("from .helper import N"))
    project.write("package/fourth.py", sweep.format("from .helper import N"))
    suites = [f"--suite={name}" for name in ("a/first.py", "b/json.py", "package/third.py", "package.fourth")]
    assert project.trnlab("list", *suites).output.split() == [
        "first/f[n=1]",
        "json/f[n=2]",
        "third/f[n=3]",
        "fourth/f[n=3]",
    ]
