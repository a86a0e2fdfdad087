"""The workflows' rules, and their shell steps against the real command."""

import shutil
from unittest import mock

import pytest

from tests.backends.neuron.running import SUITES
from tests.infra.programs import ROOT, run, stand_in
from tests.infra.workflows import FILES, load, nox_call, run_step
from tests.standins.sdk import VERSIONS, build_environment
from trnlab.cli import main
from trnlab.tracking import Store

SERVER = "http://127.0.0.1:9"
AS_FORK = {"vars.MLFLOW_TRACKING_URI": SERVER}
WITH_SERVER = {**AS_FORK, "secrets.MLFLOW_TRACKING_USERNAME": "ci", "secrets.MLFLOW_TRACKING_PASSWORD": "made-up"}
JOBS = [(workflow, name, job) for workflow in FILES for name, job in load(workflow)["jobs"].items()]
HOSTED = pytest.mark.parametrize("workflow", ["kernels", "starter"])


def event(name, **context):
    return {"github.event_name": name, "matrix.lnc": "1", **context}


def options(call):
    """As the real command reads them. A flag or a value that it does not know raises."""
    assert (ROOT / f"sessions/{call.session}.py").exists()
    return main.get_command(None, call.session).make_context(call.session, list(call.arguments)).params


def commit(project, message):
    project.git("add", "mine.py", "kernels.py", "pyproject.toml")
    project.git("commit", "--allow-empty", "--message", message)
    return run("git", "rev-parse", "HEAD", cwd=project.folder).stdout.strip()


@pytest.fixture
def merged(project):
    """A pull request that slows the kernel, checked out as GitHub does. Returns the commit that it is merged into."""
    project.suite()
    project.write("pyproject.toml", '[tool.trnlab]\nsuites = ["mine.py"]\n')
    project.git("init", "--initial-branch=main")
    commit(project, "Start")
    project.git("switch", "--create", "narrow")
    project.edit("kernels.py", "WIDTH = 512", "WIDTH = 64")
    commit(project, "Narrow the tiles")
    commit(project, "Change nothing")
    project.git("switch", "main")
    base = commit(project, "Move on")
    project.git("switch", "--detach")
    project.git("merge", "--no-ff", "--no-edit", "narrow")
    return base


def test_no_expression_is_pasted_into_a_script_and_no_token_stays_in_a_checkout():
    for _, _, job in JOBS:
        for step in job.get("steps", ()):
            assert "${{" not in step.get("run", "")
            if step.get("uses", "").startswith("actions/checkout"):
                assert step["with"]["persist-credentials"] == "false"
    assert all(load(workflow)["permissions"]["contents"] == "read" for workflow in FILES)


def test_nothing_that_a_fork_can_trigger_reaches_the_device_or_a_secret():
    own = {workflow for workflow, _, job in JOBS if "uses" in job or not str(job["runs-on"]).startswith("ubuntu-")}
    assert own == {"device", "sdk-trial"}
    for workflow in FILES:
        allowed = {"schedule", "workflow_dispatch", "workflow_call"} if workflow in own else {"pull_request"}
        assert load(workflow)["on"].keys() <= {"push", *allowed}
    assert load("device")["on"]["push"] == {"branches": ["main"]}


def test_every_flag_that_a_pipeline_passes_exists(project, merged, tmp_path):
    calling = [(workflow, name) for workflow, name, job in JOBS if "nox -s" in str(job.get("steps"))]
    assert len(calling) == 4
    for workflow, name in calling:
        for trigger in load(workflow)["on"]:
            given = options(nox_call(workflow, name, event(trigger), project.folder, tmp_path))
            assert (given["results"].name, given["junit"].name) == ("results.jsonl", "junit.xml")
            assert given.get("compile_only", False) == (name == "compile")


@HOSTED
def test_the_store_and_the_baseline_follow_the_event_and_the_secrets(project, merged, tmp_path, workflow):
    def choice(context):
        call = nox_call(workflow, "simulate", context, project.folder, tmp_path)
        return call.store, options(call)["baseline"]

    pushed = {"github.event.before": merged}
    assert choice(event("pull_request")) == ("", merged)
    assert choice(event("pull_request", **AS_FORK)) == ("", merged)
    assert choice(event("pull_request", **WITH_SERVER)) == (SERVER, merged)
    assert choice(event("push", **pushed)) == ("", None), "the cache has brought a store"
    shutil.rmtree(project.folder / "mlruns")
    assert choice(event("push", **pushed)) == ("", merged)
    assert choice(event("push", **pushed, **WITH_SERVER)) == (SERVER, None)
    for lost in "0" * 40, "f" * 40:  # a new branch, and a forced push
        assert choice(event("push", **{"github.event.before": lost})) == ("", None)


def test_a_forks_slower_kernel_fails_with_no_server_and_no_history(project, merged, tmp_path, monkeypatch):
    call = nox_call("starter", "simulate", event("pull_request", **AS_FORK), project.folder, tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", call.store)
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)  # saves packing a real one
    outcome = project.trnlab(call.session, *call.arguments, "--jobs", 1, "-k", "rows=256")
    assert outcome.status == 1, outcome.output
    assert [(result["lnc"], result["status"]) for result in outcome.results] == [(1, "regressed"), (2, "regressed")]


def test_what_compiled_is_kept_although_a_kernel_was_refused():
    steps = {step.get("uses", "").partition("@")[0]: step for step in load("kernels")["jobs"]["compile"]["steps"]}
    saved, restored = steps["actions/cache/save"], steps["actions/cache/restore"]
    assert (saved["if"], saved["with"].items() <= restored["with"].items()) == ("always()", True)


@pytest.mark.parametrize(("arguments", "on_cpu"), [(["--lnc", "1"], True), (["--torch-device=cuda"], False)])
def test_the_device_session_installs_no_cuda_unless_it_is_to_use_it(tmp_path, arguments, on_cpu):
    from sessions import device

    session = mock.Mock(posargs=arguments, bin=str(tmp_path / "bin"))
    with mock.patch.multiple(device, install_lab=session.lab, run_lab=mock.DEFAULT, subprocess=mock.DEFAULT):
        device.subprocess.run.return_value.returncode = 0
        device.device.func(session)
    assert [call[0] for call in session.mock_calls] == ["install"] * on_cpu + ["lab"]
    assert ("/whl/cpu" in str(session.mock_calls)) == on_cpu


def test_device_sweeps_get_their_lnc_their_shapes_and_a_store_that_lasts(tmp_path):
    def sweep(trigger, **context):
        return nox_call("device", "sweep", event(trigger, **context), tmp_path, tmp_path)

    lncs = load("device")["jobs"]["sweep"]["strategy"]["matrix"]["lnc"]
    assert [options(sweep("push", **{"matrix.lnc": lnc}))["lnc"] for lnc in lncs] == [(1,), (2,)]
    calls = [sweep("push"), sweep("schedule"), sweep("workflow_dispatch", **{"inputs.full": True})]
    assert [options(call)["full"] for call in calls] == [False, True, True]
    assert {options(call)["sdk"] for call in calls} == {"pinned"}
    assert (sweep("push").store, sweep("push", **WITH_SERVER).store) == (f"{tmp_path}/mlruns", SERVER)
    text = """it's "$HOME" * --full; [d=1]"""
    assert options(sweep("workflow_dispatch", **{"inputs.keyword": text}))["k"] == (text,)


def test_a_trial_is_held_to_the_pinned_baseline_and_never_becomes_it(sdk, project, tmp_path, monkeypatch):
    shutil.copytree(SUITES, project.folder, dirs_exist_ok=True)
    monkeypatch.setenv("TRNLAB_WHEEL", __file__)
    for name, versions in VERSIONS.items():
        newer = {package: version.replace("2.28.", "2.99.") for package, version in versions.items()}
        build_environment(sdk.cache / "sdk/latest" / name, newer)
    trial = {f"inputs.{name}": value for name, value in load("sdk-trial")["jobs"]["trial"]["with"].items()}

    def sweep(device_us, **inputs):
        sdk.set(device_us=device_us)
        context = event("schedule", **inputs, **{"inputs.keyword": "sized[rows=1]"})
        call = nox_call("device", "sweep", context, project.folder, tmp_path)
        (result,) = project.trnlab(call.session, *call.arguments, "--suite", "device_kernels.py").results
        return result

    pinned, faster, slower = sweep(20.0), sweep(10.0, **trial), sweep(30.0, **trial)
    assert [result["status"] for result in (pinned, faster, slower)] == ["passed", "passed", "regressed"]
    assert "neuronx-cc" in slower["message"]
    assert "2.99." in slower["message"]
    assert {run_id for verdict in slower["verdicts"] for run_id in verdict["compared_with"]} == {pinned["run_id"]}
    assert [each.run_id for each in Store().history("neuron")] == [pinned["run_id"]]
    refused = project.trnlab("accept", slower["run_id"], "--reason", "The new compiler is slower")
    assert (refused.status, "is a trial" in refused.output) == (2, True)


@pytest.mark.parametrize(
    ("answers", "status", "calls"),
    [("", 0, 6), ("y y n n", 0, 10), ("n " * 40, 1, 40)],
    ids=["stopped", "powering-off", "no-capacity"],
)
def test_waking_goes_on_until_the_instance_stays_up(tmp_path, answers, status, calls):
    stand_in(tmp_path / "bin/sleep", "")
    answer = f"answers=({answers}); [[ ${{answers[$(wc -l <calls) - 1]-y}} == y ]]"
    stand_in(tmp_path / "bin/aws", f'echo "$@" >>calls; {answer}')
    context = event("push", **{"vars.TRN2_INSTANCE": "i-1"})
    assert run_step(load("device")["jobs"]["wake"]["steps"][-1], context, tmp_path, tmp_path).returncode == status
    assert (tmp_path / "calls").read_text() == "ec2 start-instances --instance-ids i-1 --output text\n" * calls
