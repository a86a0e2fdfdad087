"""`neuron-explorer view`, with made-up figures."""

import argparse
import hashlib
import json
import sys
from pathlib import Path

import standin


class Parser(argparse.ArgumentParser):
    def error(self, message):
        standin.require(False, f"neuron-explorer: {message}")


def summary(microseconds):
    return {
        "total_time": microseconds / 1e6,
        "total_exec_time": 0.9 * microseconds / 1e6,
        "tensor_engine_active_time_percent": 0.25,
        "vector_engine_active_time_percent": 0.5,
        "mfu_estimated_percent": 0.125,
        "mbu_estimated_percent": 0.375,
        "spill_save_bytes": 1024,
        "spill_reload_bytes": 2048,
        "compiler_version": "",
    }


parser = Parser(allow_abbrev=False)
parser.add_argument("command", choices=["view"])
parser.add_argument("-n", "--neff-path", type=Path)
parser.add_argument("-s", "--session-file", type=Path)
parser.add_argument("-d", "--session-dir", type=Path)
parser.add_argument("--output-format", choices=["summary-json", "perfetto"], required=True)  # else it serves for ever
options = parser.parse_args()
standin.require(bool(options.session_dir) != bool(options.neff_path and options.session_file), "give -d, or -n and -s")
standin.log("view", format=options.output_format)
if fault := standin.next_fault("view"):
    sys.exit(fault)

neffs = list(options.session_dir.rglob("*.neff")) if options.session_dir else [options.neff_path]
traces = list(options.session_dir.rglob("*.ntff")) if options.session_dir else [options.session_file]
runs = [run for trace in traces for run in standin.read(trace, "trace")["runs"]]
known = {hashlib.sha1(neff.read_bytes()).hexdigest() for neff in neffs}
standin.require(all(run["neff"] in known for run in runs), "a trace decodes only with the NEFF that made it")

print("level=info msg=processing", file=sys.stderr)
if options.output_format == "perfetto":
    standin.write("device_profile_model_1.pftrace" if options.session_dir else "ntff.pftrace", "timeline")
else:
    entries = {f"n_{run['neff']}": summary(run["us"]) for run in runs}
    print(json.dumps(entries | ({"s_0": {"models": []}} if options.session_dir else {})))
