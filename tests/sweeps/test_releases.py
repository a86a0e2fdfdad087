"""The NKI release of a sweep: who chooses it, where it is recorded, and what a trial of another one leaves behind."""

import re
import tomllib
from importlib import resources

import pytest

import trnlab
from trnlab import settings, sim
from trnlab.cases.errors import UsageError
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.trace.releases import PINNED, Choice, find_release
from trnlab.tracking import Store

SAYS_RELEASE = """
AT_IMPORT = nki.__version__

@trnlab.sweep()
def double(rng):
    assert nki.__version__ == AT_IMPORT
    return doubling(rng, 128, 2048)
"""


def releases(outcome):
    return {result["suite"]: result["toolchain"].get("nki") for result in outcome.results}


def choose(project, release):
    project.write("pyproject.toml", f"[tool.trnlab]\nnki = {release}\n")


def test_init_and_the_bundled_suites_choose_what_the_device_pins(project):
    package = resources.files("trnlab")
    pins = [(package / f"backends/neuron/requirements/{name}.txt").read_text() for name in ("nki", "torch")]
    starter = tomllib.loads((package / "cli/starter/settings.toml").read_text())["tool"]["trnlab"]["nki"]
    assert {find_release(name) for name in (starter, *re.findall(r"^nki==(\S+)", "\n".join(pins), re.M))} == {PINNED}
    assert SweepOptions.of(Request()).nki == Choice(PINNED)


def test_a_suite_chooses_for_itself_alone_and_the_option_chooses_for_all(project):
    project.suite(f'trnlab.sim.install(nki="0.6")\n{SAYS_RELEASE}', "early.py")
    project.suite(SAYS_RELEASE)
    both = "--suite", "early.py"
    assert releases(project.simulate(*both, "--no-track")) == {"early": "0.6", "mine": None}
    forced = project.simulate(*both, "--nki", "0.8.0")
    assert (forced.status, releases(forced)) == (0, {"early": "0.8", "mine": "0.8"})
    assert Store().provenance(forced.results[0]["run_id"]).given_release == "0.8"
    assert "trial" not in forced.output


def test_another_release_than_the_projects_is_gated_and_becomes_no_baseline(project):
    choose(project, 0.7)
    project.suite(SAYS_RELEASE)
    first = project.simulate()
    assert Store().provenance(first["double"]["run_id"]).options["nki"] == "0.7"
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 2048")
    trial = project.simulate("--nki", "0.8")
    assert "a trial of NKI 0.8" in trial.output
    project.edit("kernels.py", "WIDTH = 2048", "WIDTH = 512")
    last = project.simulate()
    assert (last.status, releases(last)) == (0, {"mine": "0.7"})
    for later in (trial, last):
        assert later["double"]["verdicts"][0]["compared_with"] == [first["double"]["run_id"]]


def test_the_change_that_upgrades_is_compared_with_a_commit_under_that_commits_release(project):
    needs = 'assert nki.__version__.startswith("{}")\n' + SAYS_RELEASE
    choose(project, '"0.7"')
    project.suite(needs.format("0.7"))
    project.write(".gitignore", "mlruns\nresults.jsonl\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        project.git(*command)
    choose(project, '"0.8"')
    project.suite(needs.format("0.8"))
    upgraded = project.simulate("--baseline", "HEAD")
    assert upgraded.status == 0
    assert upgraded["double"]["verdicts"][0]["change_pct"] == 0


def test_a_script_runs_under_the_option_else_its_own_choice_else_the_setting(project, monkeypatch):
    choose(project, 0.5)
    says = "import importlib.metadata, nki\nprint(nki.__version__, importlib.metadata.version('nki'))\n"
    project.write("script.py", f"{says}import trnlab\ntrnlab.sim.install(nki=0.6)\n{says}")
    for flags, expected in (([], ["0.5", "0.5", "0.6", "0.6"]), (["--nki", "0.8"], ["0.8"] * 4)):
        output = project.start("run", *flags, "script.py").communicate()[0]
        assert re.findall(r"(0\.\d)\.0\+trnlab", output) == expected


def test_an_unknown_release_is_refused_with_the_known_ones(project):
    known = r"'?0\.9'?; choose from 0\.3, 0\.4, 0\.5, 0\.6, 0\.7, 0\.8"
    for command in ("simulate", "device", "list", "run"):
        refused = project.trnlab(command, "--nki", "0.9")
        assert refused.status == 2
        assert re.search(known, refused.output)
    with pytest.raises(UsageError, match=known):
        trnlab.simulate(nki=0.9)
    with pytest.raises(ValueError, match=known):
        sim.install(nki="0.9")
    choose(project, 0.9)
    with pytest.raises(UsageError, match=rf"tool\.trnlab\.nki: .*{known}"):
        settings.load()
