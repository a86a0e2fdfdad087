"""The Python of one of the SDK's environments: it has that environment's packages, and not the lab's."""

import importlib.abc
import importlib.machinery
import json
import runpy
import sys
from pathlib import Path

import standin

PACKAGES = Path(__file__).parents[1] / "packages"
# The stand-ins need the simulator; nothing else of the lab or of its dependencies may be had.
ABSENT = {"trnlab.cases", "trnlab.backends", "trnlab.execution", "hypothesis", "mlflow", "pydantic", "pytest", "psutil"}
MODULES = {"nki": "nki", "nrtpy": "nrtpy", "torch-neuronx": "torch_neuronx"}


class Packages(importlib.abc.MetaPathFinder):
    def __init__(self, versions):
        self.present = {module for package, module in MODULES.items() if package in versions}
        absent = ABSENT | set(MODULES.values()) - self.present
        sys.modules.update(dict.fromkeys(absent if "torch_neuronx" in self.present else absent | {"torch"}))

    def find_spec(self, name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [str(PACKAGES)]) if name in self.present else None


def pip(folder, arguments):
    """Installs what the requirements pin, from nowhere."""
    standin.require(arguments[:-1] == ["install", "--quiet", "--requirement"], f"pip {arguments}")
    lines = Path(arguments[-1]).read_text().splitlines()
    standin.require("--extra-index-url https://pip.repos.neuron.amazonaws.com" in lines, "AWS's index must be named")
    standin.log("pip", environment=folder.name, requirements=lines)
    if fault := standin.next_fault("pip"):
        sys.exit(fault)
    pins = [line.replace(">=", "==").split("==") for line in lines if "=" in line and not line.startswith("#")]
    runpy.run_path(str(PACKAGES.parent / "sdk.py"))["build_environment"](folder, dict(pins))


def main(folder, script, *arguments):
    if (script, *arguments[:1]) == ("-m", "pip"):
        return pip(folder, list(arguments[1:]))
    standin.ENVIRONMENT = folder
    standin.VERSIONS = json.loads((folder / "versions.json").read_text())
    sys.meta_path.insert(0, Packages(standin.VERSIONS))
    sys.path[:0] = [str(Path(script).parent), str(folder / "site")]
    sys.argv = [script, *arguments]
    return runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
