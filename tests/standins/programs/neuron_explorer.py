"""`neuron-explorer view` and `capture`, with made-up figures."""

import argparse
import hashlib
import json
import site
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


def instruction(number, span):
    """A DMA's instruction only issues it."""
    start, end = round(1000 * span["start_us"]), round(1000 * (span["start_us"] + span["duration_us"]))
    is_dma = span["engine"] == "dma"
    return {
        "id": number,
        "engine": "Sync" if is_dma else span["engine"].capitalize(),
        "opcode": span["op"].upper(),
        "start_ts": start,
        "end_ts": start + 10 if is_dma else end,
        "pcore_idx": span["core"],
        "dma_trigger_start_ts": start if is_dma else None,
        "dma_trigger_end_ts": end if is_dma else None,
        "nki_source_location": span["at"],
    }


def write_tables(folder, neffs):
    """A table with no rows is absent."""
    folder.mkdir()
    spans = [span for neff in neffs for span in standin.read(neff, "program").get("instructions", ())]
    if spans:
        site.main()
        import pyarrow.parquet

        table = pyarrow.Table.from_pylist([instruction(*numbered) for numbered in enumerate(spans)])
        pyarrow.parquet.write_table(table, folder / "Instruction.parquet")


def view(parser):
    parser.add_argument("-d", "--session-dir", type=Path)
    # Without a format it serves for ever, and 2.35 removes `json`.
    parser.add_argument("--output-format", choices=["summary-json", "perfetto", "parquet"], required=True)
    parser.add_argument("--output-file", type=Path)
    parser.add_argument("--ingest-only", action="store_true")
    options = parser.parse_args(sys.argv[2:])
    standin.require(bool(options.session_dir) != bool(options.neff and options.session_file), "give -d, or -n and -s")
    standin.log("view", format=options.output_format)
    if fault := standin.next_fault("view") or standin.next_fault(f"view-{options.output_format}"):
        sys.exit(fault)

    neffs = list(options.session_dir.rglob("*.neff")) if options.session_dir else [options.neff]
    files = list(options.session_dir.rglob("*.ntff")) if options.session_dir else [options.session_file]
    traces = [standin.read(file, "trace") for file in files]
    if any(trace.get("undecodable") for trace in traces):
        sys.exit("cannot read the session")
    runs = [run for trace in traces for run in trace["runs"]]
    known = {hashlib.sha1(neff.read_bytes()).hexdigest() for neff in neffs}
    standin.require(all(run["neff"] in known for run in runs), "a trace decodes only with the NEFF that made it")

    print("level=info msg=processing", file=sys.stderr)
    if options.output_format == "perfetto":
        standin.write("device_profile_model_1.pftrace" if options.session_dir else "ntff.pftrace", "timeline")
    elif options.output_format == "parquet":
        standin.require(options.ingest_only and options.output_file, "without --ingest-only, Parquet starts a server")
        write_tables(options.output_file, neffs)
    else:
        entries = {f"n_{run['neff']}": summary(run["us"]) for run in runs}
        print(json.dumps(entries | ({"s_0": {"models": []}} if options.session_dir else {})))


def capture(parser):
    parser.add_argument("--num-exec", type=int, default=1)
    parser.add_argument("--profile-nth-exec", type=int, default=1)
    parser.add_argument("--enable-dge-notifs", action="store_true")
    parser.add_argument("--write-tensors-per-exec", choices=["alias"])
    parser.add_argument("inputs", nargs="*")
    options = parser.parse_args(sys.argv[2:])
    program, files = standin.read(options.neff, "program"), dict(zip(*[iter(options.inputs)] * 2, strict=True))
    standin.log("capture", core=standin.claim_core(), dge=options.enable_dge_notifs, inputs=list(files))
    standin.require(program["lnc"] == standin.lnc(), "a NEFF runs only at the LNC that it was compiled for")
    standin.require(1 < options.profile_nth_exec <= options.num_exec, "the first run includes the warm-up")
    sizes = {name: Path(file).stat().st_size for name, file in files.items()}
    wanted = {name: info["size"] for name, info in program["inputs"].items()}
    standin.require(sizes == wanted, f"inputs that are not given are zeros: it takes {wanted}, not {sizes}")
    in_place = any(name.endswith(".must_alias_input") for name in files)
    standin.require(options.write_tensors_per_exec or not in_place, "earlier runs change an in-place input")
    if fault := standin.next_fault("capture"):
        sys.exit(fault)
    named = options.session_file.with_stem(f"{options.session_file.stem}_exec_{options.profile_nth_exec}")
    standin.record_trace(named, options.neff, standin.SETTINGS["device_us"])


common = Parser(allow_abbrev=False)
common.add_argument("-n", "--neff", type=Path)
common.add_argument("-s", "--session-file", type=Path)
standin.require(sys.argv[1] in ("view", "capture"), f"neuron-explorer {sys.argv[1]}")
{"view": view, "capture": capture}[sys.argv[1]](common)
