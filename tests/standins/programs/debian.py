"""`dpkg-query`, `apt-get` and `dpkg-deb`, for a user who is not root."""

import sys
from pathlib import Path

import standin

RUNTIME = "aws-neuronx-runtime-lib"
program, *arguments = sys.argv[1:]
if program == "dpkg-query":
    print(RUNTIME, standin.SETTINGS["runtime"])
    print("aws-neuronx-tools", standin.SETTINGS["tools"])
elif program == "apt-get":
    options = dict(word.split("=")[1:] for word in arguments if word.startswith("--option="))
    standin.require({"Dir::State::Lists", "Dir::Cache"} <= options.keys(), "only root may write the host's lists")
    standin.log("apt", request=arguments[-1])
    if fault := standin.next_fault("apt"):
        sys.exit(fault)
    if arguments[-1] != "update":
        standin.require(arguments[-2] == "download", "only root may install")
        version = arguments[-1].removeprefix(f"{RUNTIME}=").replace("*", "0-standin")
        Path(f"{RUNTIME}_{version}_amd64.deb").write_text(version)
else:
    _, package, folder = arguments
    library = Path(folder, "opt/aws/neuron/lib/libnrt.so.1")
    library.parent.mkdir(parents=True)
    library.write_text(Path(package).read_text())
