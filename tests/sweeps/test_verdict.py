"""The verdict reaches every surface, and the Python API gives what the command does."""

import html
import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import trnlab
from tests.sweeps.checkout import MINE, headline, last_line
from tests.tracking.stores import new_store
from trnlab.tracking import Store

WRONG = MINE.partition("\n\n\n")[2].replace("scale", "wrong").replace("x * 3", "x * 4")


def test_one_headline_stands_on_every_surface(repo, monkeypatch):
    repo.sim()
    repo.write("mine.py", MINE.replace("rows=[128]", "rows=[128, 64]") + WRONG)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "local.md")
    outcome = repo.sim("--junit", "local.xml")
    headline = "1 failed, 2 passed; 1 compared, 2 not compared (1 new, 1 failed)"
    assert outcome.output.splitlines()[-2] == headline
    stored = Store().read(None)
    assert f"<h1>trnlab FAILED: {headline}</h1>" in html.unescape(stored.report())
    assert ElementTree.parse("local.xml").find(".//property[@name='headline']").get("value") == headline
    description = next(Store().connection.sweeps(limit=1)).data.tags["mlflow.note.content"]
    for text in (Path("local.md").read_text(), description, repo.trnlab("report").output):
        assert headline in text


def test_the_function_does_what_the_command_does(repo):
    first = trnlab.simulate([Path("mine.py")], lnc=[1], jobs=1)
    assert (first.exit_status, first.run_id) == (0, Store().find(None)[0])
    repo.slow()
    second = trnlab.simulate(lnc=1, k="scale", jobs=1, results="results.jsonl")
    assert (second.exit_status, second.headline) == (1, "1 regressed; 1 compared, 0 not compared")
    assert [json.loads(result.line()) for result in second.results] == repo.results()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"lncs": [1]}, "no option 'lncs'"), ({"lnc": [3]}, "lnc cannot be 3"), ({"timeout": float("nan")}, "timeout")],
)
def test_the_function_refuses_wrong_options_by_name(repo, options, message):
    for function in (trnlab.simulate, trnlab.device):
        with pytest.raises(trnlab.UsageError, match=message):
            function(**options)


def test_a_second_keyword_adds(repo):
    repo.write("mine.py", MINE + WRONG + WRONG.replace("wrong", "third"))
    assert [r["status"] for r in repo.sim("-k", "wrong", "-k", "scale").results] == ["passed", "failed"]
    assert len(repo.trnlab("list", "-k", "wrong", "-k", "scale").output.split()) == 2
    misspelt = repo.trnlab("list", "-k", "worng", "-k", "scale")
    assert (misspelt.status, "did you mean mine/wrong?" in misspelt.output) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["-k", "nothing"],
        ["--nonsense"],
        ["--lnc", 3],
        ["--target", "trn2", "--target=trn3"],
        ["--baseline", "HEAD"] * 2,
    ],
    ids=lambda arguments: arguments[0],
)
def test_wrong_usage_leaves_no_earlier_file(repo, arguments):
    repo.add({"local.xml": '<testsuites errors="0"/>', "results.jsonl": "{}"})
    outcome = repo.trnlab("simulate", *arguments, "--junit", "local.xml", "--results", "results.jsonl")
    assert (outcome.status, Path("results.jsonl").exists()) == (2, False)
    assert not Path("local.xml").exists() or ElementTree.parse("local.xml").getroot().get("errors") == "1"


def test_outputs_may_be_links_and_pipes(repo):
    Path("local.xml").symlink_to("local-target.xml")
    reader, writer = os.pipe()
    assert repo.trnlab("simulate", "--lnc", 1, "--junit", "local.xml", "--results", f"/dev/fd/{writer}").status == 0
    os.close(writer)
    with os.fdopen(reader) as pipe:
        assert json.loads(pipe.read())["status"] == "passed"
    assert ElementTree.parse("local-target.xml").getroot().get("tests") == "1"


def test_a_process_goes_on_after_its_store_was_replaced(repo):
    repo.sim()
    shutil.rmtree("mlruns")
    new_store(repo.folder)
    assert headline(repo.sim()).endswith("(1 with no baseline yet)")


def test_an_estimate_alone_is_never_called_a_pass(repo):
    repo.edit("kern.py", "3.0", "4.0")
    outcome = repo.sim("--estimate-only", "--junit", "local.xml")
    assert (outcome.status, outcome["scale"]["checked"]) == (0, False)
    assert last_line(outcome).startswith("NOT CHECKED")
    assert "1 estimated but not checked;" in outcome.output
    assert "passed" not in outcome.output.lower()
    assert ElementTree.parse("local.xml").find("testsuite").get("skipped") == "1"
    connection = Store().connection
    assert {run.data.tags["verdict"] for run in [*connection.sweeps(), *connection.cases()]} == {"unchecked"}


def test_a_full_temporary_folder_is_not_blamed_on_the_kernel(repo, monkeypatch):
    repo.edit("mine.py", "    x = ", "    __import__('os')._exit(1)\n    x = ")
    monkeypatch.setattr("trnlab.execution.runner._LEAST_ROOM", float("inf"))
    outcome = repo.sim()
    assert (outcome.status, "the temporary folder" in last_line(outcome)) == (3, True)
