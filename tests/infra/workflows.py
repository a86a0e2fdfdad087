"""Run a workflow's shell step as GitHub would, with a `nox` that only notes how it was called."""

import re
from dataclasses import dataclass

import yaml

from tests.infra.programs import PATH, ROOT, run, stand_in

FILES = {
    **{path.stem: path for path in sorted(ROOT.glob(".github/workflows/*.yml"))},
    "starter": ROOT / "src/trnlab/cli/starter/pipeline.yml",
}
_TOKEN = re.compile(r"'[^']*'|&&|\|\||[A-Za-z_][\w.]*")


def load(name):
    return yaml.load(FILES[name].read_text(), yaml.BaseLoader)  # the other loaders read `on` as True


def evaluate(text, context):
    """Fill in the expressions. GitHub's && and || yield an operand, as Python's `and` and `or` do."""

    def python(token):
        word = token[0]
        return word if word[0] == "'" else {"&&": "and", "||": "or"}.get(word) or repr(context.get(word, ""))

    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(eval(_TOKEN.sub(python, found[1]))), text)


def run_step(step, context, folder, scratch):
    """`scratch` is the home folder, and its bin/ holds the stand-ins."""
    environment = {name: evaluate(value, context) for name, value in step.get("env", {}).items()}
    environment |= {"GITHUB_EVENT_NAME": context["github.event_name"], "HOME": str(scratch)}
    return run("bash", "-e", "-c", step["run"], cwd=folder, env=environment | {"PATH": f"{scratch / 'bin'}:{PATH}"})


@dataclass
class Call:
    store: str
    session: str
    arguments: list


def nox_call(workflow, job, context, folder, scratch):
    (step,) = [step for step in load(workflow)["jobs"][job]["steps"] if "nox -s" in step.get("run", "")]
    stand_in(scratch / "bin/nox", r'printf "%s\0" "${MLFLOW_TRACKING_URI-}" "$@" >"$HOME/call"')
    done = run_step(step, context, folder, scratch)
    assert done.returncode == 0, done.stderr
    store, flag, session, dashes, *arguments = (scratch / "call").read_text().split("\0")[:-1]
    assert (flag, dashes) == ("-s", "--")
    return Call(store, session, arguments)
