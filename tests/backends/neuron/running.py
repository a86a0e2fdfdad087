"""Running one case of the suites beside this file, in this process."""

import tempfile
from pathlib import Path

from tests.standins.sdk import VERSIONS
from trnlab.backends.neuron.backend import Neuron
from trnlab.backends.neuron.host import Host
from trnlab.backends.neuron.readiness import Toolkit
from trnlab.backends.neuron.sdk import Environment
from trnlab.cases.task import Task
from trnlab.execution import jobs

SUITES = Path(__file__).parent / "suites"
KERNELS, TORCH = SUITES / "device_kernels.py", SUITES / "device_torch.py"


def toolkit_of(sdk, **versions):
    """What `survey` finds on the stand-in, without the processes that it starts."""
    environments = {
        name: Environment(name, sdk.folder(name) / "bin" / "python", versions.get(name, packages))
        for name, packages in VERSIONS.items()
    }
    host = Host("standin.trn2", "trn2", tuple(range(sdk.settings["physical_cores"])))
    return Toolkit(host, str(sdk.root / "bin" / "neuron-explorer"), environments)


def without_torch(sdk):
    toolkit = toolkit_of(sdk)
    del toolkit.environments["torch"]
    toolkit.gaps["torch"] = "no torch here"
    return toolkit


def run(sdk, name, lnc=1, suite=KERNELS, toolkit=None, timeout_s=120, **options):
    return run_on(Neuron(toolkit or toolkit_of(sdk), timeout_s, **options), sdk.root, name, lnc, suite)


def run_on(backend, folder, name, lnc=1, suite=KERNELS):
    """`suite` is a file, or the name of a bundled suite."""
    source, stem = (str(suite), suite.stem) if isinstance(suite, Path) else (f"trnlab.suites.{suite}", suite)
    task = Task(source=source, suite=stem, case=f"{stem}/{name}", params={}, lnc=lnc, target="trn2", seed=0)
    jobs.start(backend)
    return jobs.run_task(backend, task, Path(tempfile.mkdtemp(dir=folder)))
