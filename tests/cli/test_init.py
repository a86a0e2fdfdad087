import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def test_init_overwrites_nothing(project):
    before = b'\xef\xbb\xbf[project]\r\nname = "mine"'
    (project.folder / "pyproject.toml").write_bytes(before)
    project.write("noxfile.py", "# mine")
    assert project.trnlab("init").status == 0
    after = (project.folder / "pyproject.toml").read_bytes()
    assert after.startswith(before)
    assert after.count(b"\n") == after.count(b"\r\n")
    assert tomllib.loads(after.decode("utf-8-sig"))["tool"]["trnlab"]["suites"] == ["example_suite.py"]
    assert (project.folder / "noxfile.py").read_text() == "# mine"

    assert re.findall(r"^(created|extended)", project.trnlab("init").output, re.MULTILINE) == []
    assert (project.folder / "pyproject.toml").read_bytes() == after


def test_in_a_subfolder_the_workflow_goes_to_the_top_of_the_repository(project):
    project.git("init")
    assert project.trnlab("init", "my kernels/attention").status == 0
    (path,) = project.folder.rglob("*.yml")
    assert path == project.folder / ".github/workflows/trnlab-my-kernels-attention.yml"
    workflow = yaml.safe_load(path.read_text())
    assert workflow["defaults"]["run"]["working-directory"] == "my kernels/attention"
    paths = [step["with"]["path"] for step in workflow["jobs"]["simulate"]["steps"] if "path" in step.get("with", ())]
    assert [each.splitlines()[0] for each in paths] == ["./my kernels/attention/mlruns"] * 3


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "https://me:secret@example.com/t.whl?key=secret"}, "trnlab @ https://example.com/t.whl"),
        ({"url": "file:///wheels/t.whl"}, "trnlab @ file:///wheels/t.whl"),
        (
            {"url": "ssh://git@example.com/t.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "trnlab @ git+ssh://git@example.com/t.git@abc",
        ),
        ({"url": "file:///clone", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, "git+file:///clone@abc"),
    ],
    ids=["https", "file", "git", "local-git"],
)
def test_the_pipeline_installs_the_trnlab_that_wrote_it(project, monkeypatch, origin, requirement):
    project.write("site/trnlab-1.dist-info/METADATA", "Name: trnlab\nVersion: 1\n")
    project.write("site/trnlab-1.dist-info/direct_url.json", json.dumps(origin))
    monkeypatch.syspath_prepend(project.folder / "site")
    project.trnlab("init")
    assert (project.folder / "requirements-trnlab.txt").read_text() == f"{requirement}\n"


def test_the_tutorial_does_what_it_says(project):
    """Runs each `console` block's commands and applies each `diff`. Lines of output must appear, numbers aside."""
    ran = []
    text = TUTORIAL.read_text(encoding="utf-8")
    for name, source in re.findall(r"Save [^`]* as `(.*?)`.*?```python\n(.*?)```", text, re.DOTALL):
        project.write(name, source)
    for kind, block in re.findall(r"```(console|diff)\n(.*?)```", text, re.DOTALL):
        if kind == "diff":
            name, _, hunks = block.removeprefix("--- ").partition("\n")
            for hunk in hunks.split("@@\n"):
                old, new = ("\n".join(re.findall(rf"^[ {sign}](.*)", hunk, re.MULTILINE)) for sign in "-+")
                project.edit(name, old, new)
            continue
        for program, command, shown in re.findall(r"^\$ (trnlab|git) (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
            if program == "git":
                project.git(*shlex.split(command))
                continue
            printed = ran and re.search(r"trnlab accept (\w+) --reason \S+(?: --record (\S+))?", ran[-1].output)
            if printed:
                command = command.replace("RUN", printed[1]).replace("TEXT", printed[2] or "")
            ran.append(project.trnlab(*shlex.split(command)))
            assert ran[-1].status == ("FAILED" in shown), ran[-1].output
            for piece in filter(None, map(without_figures, re.split(r"\.\.\.|\n", shown))):
                assert piece in without_figures(ran[-1].output)
    assert [outcome.status for outcome in ran].count(1) == 3


def without_figures(text):
    """Estimates move with the timing model. Line numbers, which follow a colon, stay."""
    return " ".join(re.sub(r"(?<![:\d])\d[\d,.]*", "0", text).split())
