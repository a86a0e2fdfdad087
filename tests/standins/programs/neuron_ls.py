"""`neuron-ls --json-output`."""

import json
import os
import sys

import standin

standin.require(sys.argv[1:] in (["--json-output"], ["-j"]), f"neuron-ls {sys.argv[1:]}")
standin.require("NEURON_LOGICAL_NC_CONFIG" in os.environ, "the LNC must be set for neuron-ls")
if fault := standin.next_fault("neuron-ls"):
    print("" if fault == "no-device" else fault, end="")
    sys.exit(fault == "no-device")
count = standin.SETTINGS["physical_cores"] // standin.lnc()
device = {
    "instance_type": "standin.trn2",
    "neuron_device": 0,
    "bdf": "0000:00:00.0",
    "connected_to": None,
    "nc_count": count,
    "logical_neuroncore_config": standin.lnc(),
    "memory_size": standin.SETTINGS["gib"] << 30,
    "neuroncore_ids": list(range(count)),
    "neuron_processes": [],
}
print(json.dumps([device]))
