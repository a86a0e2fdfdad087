"""`neuron-ls`. The flag and the top-level fields of SDK 2.34 are as announced, and its keys are a guess."""

import json
import os
import sys

import standin

NEW = standin.SETTINGS["tools"] >= "2.34"
if sys.argv[1:] not in ([["--output-format", "json"]] if NEW else [["--json-output"], ["-j"]]):
    print(f"unknown flag `{sys.argv[1].lstrip('-')}'")
    sys.exit(1)
standin.require("NEURON_LOGICAL_NC_CONFIG" in os.environ, "the LNC must be set for neuron-ls")
if fault := standin.next_fault("neuron-ls"):
    print("" if fault == "no-device" else fault, end="")
    sys.exit(fault == "no-device")
count = standin.SETTINGS["physical_cores"] // standin.lnc()
device = {
    "neuron_device": 0,
    "bdf": "0000:00:00.0",
    "connected_to": None,
    "nc_count": count,
    "logical_neuroncore_config": standin.lnc(),
    "memory_size": standin.SETTINGS["gib"] << 30,
    "neuroncore_ids": list(range(count)),
    "neuron_processes": standin.SETTINGS.get("processes", []),
}
shared = {"instance_type": "standin.trn2", "instance_id": "i-0standin"}
print(json.dumps({**shared, "devices": [device]} if NEW else [shared | device]))
