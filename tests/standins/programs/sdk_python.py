"""The Python of one of the SDK's environments: it has that environment's packages, and not the lab's."""

import importlib.abc
import importlib.machinery
import json
import os
import runpy
import sys
from pathlib import Path

import standin

PACKAGES = Path(__file__).parents[1] / "packages"
# The stand-ins need the simulator; nothing else of the lab or of its dependencies may be had.
ABSENT = {"trnlab.cases", "trnlab.backends", "trnlab.execution", "hypothesis", "mlflow", "pydantic", "pytest", "psutil"}
MODULES = {"nki": "nki", "nrtpy": "nrtpy", "torch-neuronx": "torch_neuronx"}
# Versions in the form that AWS's index gives them, oldest first: PyPI's placeholder, SDK 2.33 and 2.34.
INDEX = {
    "nki": ["0.0.1", "0.7.0+standin", "0.8.0+standin"],
    "neuronx-cc": ["1.0.post1", "2.28.7631.0+standin", "2.29.16866.0+standin"],
    "nrtpy": ["0.0.1", "2.35.30+standin", "2.35.33+standin", "2.36.8+standin"],
    "torch-neuronx": ["1.0", "2.14.3.0.1+standin", "2.15.4.0.1+standin"],
}


class Packages(importlib.abc.MetaPathFinder):
    def __init__(self, versions):
        self.present = {module for package, module in MODULES.items() if package in versions}
        absent = ABSENT | set(MODULES.values()) - self.present
        sys.modules.update(dict.fromkeys(absent if "torch_neuronx" in self.present else absent | {"torch"}))

    def find_spec(self, name, path=None, target=None):
        if name == "torch_neuronx" and name in self.present:
            standin.link_to_runtime()
            if sys.argv[0].endswith("stage_versions.py"):  # which is spared the seconds that torch takes to import
                standin.require(os.environ.get("TORCH_NEURONX_COMPILE_ONLY") == "1", "the import would take a core")
                return importlib.machinery.ModuleSpec(name, None, is_package=True)
        return importlib.machinery.PathFinder.find_spec(name, [str(PACKAGES)]) if name in self.present else None


def pip(folder, arguments):
    """Installs the newest version in `INDEX` that each requirement allows, from nowhere."""
    from packaging.requirements import Requirement

    standin.require(arguments[:-1] == ["install", "--quiet", "--requirement"], f"pip {arguments}")
    lines = Path(arguments[-1]).read_text().splitlines()
    standin.require("--extra-index-url https://pip.repos.neuron.amazonaws.com" in lines, "AWS's index must be named")
    standin.log("pip", environment=folder.name, requirements=lines)
    if fault := standin.next_fault("pip"):
        sys.exit(fault)
    chosen = {}
    for wanted in (Requirement(line) for line in lines if not line.startswith(("#", "--"))):
        if wanted.name in INDEX:
            allowed = list(wanted.specifier.filter(INDEX[wanted.name]))
            standin.require(allowed, f"No matching distribution found for {wanted}")
            chosen[wanted.name] = allowed[-1]
    runpy.run_path(str(PACKAGES.parent / "sdk.py"))["build_environment"](folder, chosen)


def main(folder, script, *arguments):
    if (script, *arguments[:1]) == ("-m", "pip"):
        return pip(folder, list(arguments[1:]))
    standin.skip_waits()
    standin.ENVIRONMENT = folder
    standin.VERSIONS = json.loads((folder / "versions.json").read_text())
    sys.meta_path.insert(0, Packages(standin.VERSIONS))
    sys.path[:0] = [str(Path(script).parent), str(folder / "site")]
    sys.argv = [script, *arguments]
    return runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
