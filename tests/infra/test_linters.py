"""Each kind of file, under its own linter."""

import re

from tests.infra.programs import ROOT, need, run
from tests.infra.workflows import FILES


def test_workflows():
    done = run(need("actionlint"), "-shellcheck", need("shellcheck"), *FILES.values(), cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_template():
    done = run(need("cfn-lint"), "--include-checks=I", "--template", ROOT / "infra/trn2-runner/template.yaml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_shell_scripts():
    files = [path for folder in ("infra", ".ci") for path in (ROOT / folder).rglob("*") if path.is_file()]
    scripts = [path for path in files if re.match(rb"#!.*sh\n", path.read_bytes())]
    assert {"up", "admit.sh", "mlflow.sh", "tools"} <= {path.name for path in scripts}
    done = run(need("shellcheck"), *scripts)
    assert done.returncode == 0, done.stdout


def test_commands_in_dockerfiles():
    text = "".join(path.read_text() for path in ROOT.glob("infra/*/Dockerfile")).replace("\\\n", " ")
    commands = re.findall(r"^RUN (.*)", text, re.MULTILINE)
    assert commands
    done = run(need("shellcheck"), "--shell=sh", "-", input="\n".join(commands))
    assert done.returncode == 0, done.stdout
