import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.backends.neuron.running import run
from trnlab.backends.neuron import failures, workbench
from trnlab.cases.errors import UnfitEnvironmentError

TIME_OUT = "TDRV:exec (FATAL-RT-UNDEFINED-STATE) execution timeout (30000 ms) on model m\nNRT_TIMEOUT(5): Failed"
BUSY = "NRT:nrt_allocate_neuron_cores NeuronCore(s) not available - Requested:nc1-nc1 Available:0\nNRT_FAILURE(1): x"
ABORT = f"[MLA 0][NC 0] DMA TX engine 0 is in an abort state\n{TIME_OUT}"
NO_EVENTS = "No nc_exec_running events captured during benchmark."
MESSAGES = {
    "hardware-fault": [
        f"[ND 0][NC 0] Uncorrectable memory error is detected, metadata: 0x16\n{TIME_OUT}",
        f"{TIME_OUT}\nUncorrectable HBM memory error is detected. Execution results may be invalid.",
        "NEURON_HW_ERR=SRAM_UNCORRECTABLE_ERROR",
        "NRT Error NRT_EXEC_HW_ERR_REPAIRABLE_HBM_UE(1205)",
        "NRT Error NRT_EXEC_HW_ERR_NC_UE(1202)",
        "RuntimeError: NRT status: 1201, the execution failed",
    ],
    "aborted": [
        ABORT,
        "NRT Error NRT_EXEC_HW_ERR_DMA_ABORT(1203)",
        "NRT Error NRT_EXEC_UNIT_UNRECOVERABLE(101)",
        "NRT status: 1203, A DMA engine encountered an unrecoverable error",
    ],
    "core-busy": [
        BUSY,
        "Logical Neuron Core(s) not available - Requested:lnc0-lnc0 Available:0 (cores busy, ret=-16)",
        "NRT Error NRT_EXEC_NC_BUSY(1005)",
    ],
    "no-driver": ["Unable to determine Neuron Driver version.", "TDRV not initialized", "Failed to initialize devices"],
    "driver-mismatch": [
        "This runtime requires Neuron Driver version 2.0 or greater.",
        "The runtime is not compatible with the installed aws-neuron-dkms",
    ],
    "too-few-cores": ["Could not open the nd1\nFailed to initialize devices", "Could not find VNC id 4"],
    "no-runtime": ["ImportError: libnrt.so.1: cannot open shared object file", "nki.runtime is not available"],
    "runtime-too-old": ["NEFF version mismatch supported: 1.1 received: 2.0", "Unsupported hardware operator code 214"],
    "system-too-old": ["ImportError: /lib/libm.so.6: version `GLIBC_2.43' not found (required by _C.so)"],
    "no-compiler-backend": ["error while loading shared libraries: libarchive.so.13\nexit code 70"],
    "wrong-lnc": ["Mismatch detected between Runtime configuration and NEFF", "NEFF compiled with --lnc=2"],
    "wrong-target": ["NEFF arch: v4, instance arch: v2\nNRT Error NRT_FAILURE(1): Failed to load model"],
    "no-start": ["in load_from_neff\nNRT Error NRT_FAILURE(1): Failed to initialize NRT runtime"],
    "load-failed": [
        "NRT Error NRT_FAILURE(6): Failed to load model",
        "NRT Error NRT_FAILURE(1): Failed to load model",
    ],
    "bad-input": ["NRT Error NRT_INVALID(2): Failed to execute model"],
    "out-of-memory": ["NRT Error NRT_RESOURCE(4)", "[NCC_EOOM001] too large"],
    "out-of-bounds": ["NRT Error NRT_EXEC_OOB(1006): Failed to execute model", "failed due to out-of-bound access"],
    "nan-produced": ["NRT Error NRT_EXEC_COMPLETED_WITH_NUM_ERR(1003)"],
    "hang": [TIME_OUT, "inference timeout (600000 ms) on Neuron Device 0"],
    "no-timing": [NO_EVENTS],
    "trace-overflow": [f"Failure: NRT_EXEC_SW_NQ_OVERFLOW in nrt_execute()\n{TIME_OUT}"],
    "does-not-fit": ["[NCC_INLA001] Allocated memory out of bound {x}@SB"],
    "graph-break": ["torch._dynamo.exc.Unsupported: Op not supported by the Neuron backend\nSet TORCHDYNAMO_VERBOSE=1"],
    "compiler-error": ["[NCC_INKI003] Too few outputs", "module failed verification", "BIR verification failed"],
    "unknown": ["Segmentation fault", ""],
}


@pytest.mark.parametrize(("kind", "output"), [(kind, text) for kind, texts in MESSAGES.items() for text in texts])
def test_the_vendors_messages_are_classified(kind, output):
    assert failures.classify(output).kind.name == kind


def test_every_kind_has_an_example():
    assert failures.KINDS_BY_NAME.keys() <= MESSAGES.keys()


@pytest.mark.parametrize(
    ("heading", "reason"),
    [
        ("Generated MLIR failed verification", "error: 'nisa.tensor_scalar_arith' op unsupported op0 'divide'"),
        ("=== BIR verification failed ===", "Reason: Expect ap datatype to be of type float32 float16 bfloat16 uint8"),
        ("NRT Error NRT_FAILURE(1): Failed to load model", "1:1 ERROR NMGR:load the tarball is truncated"),
    ],
)
def test_a_heading_or_a_general_status_keeps_its_reason(heading, reason):
    for output in f"{heading}\nINFO aside\n{reason}\nINFO done", f"{reason}\n{heading}":
        assert failures.classify(output).evidence == f"{heading}\n{reason}"


def kept_output(result):
    return "".join(file.read_text() for file in result.artifacts.values() if file.suffix in (".log", ".txt"))


def test_a_busy_core_is_left_for_another(sdk, monkeypatch):
    monkeypatch.setattr(workbench, "FIRST_WAIT_S", 0)
    sdk.plan("load", BUSY, BUSY)
    result = run(sdk, "plain")
    assert (result.status, result.details["retries"]) == ("passed", "core-busy, core-busy")
    assert [event["core"] for event in sdk.events("load")] == [0, 2, 4]


def test_a_hang_is_tried_once_more_in_a_new_process(sdk):
    sdk.plan("execute", TIME_OUT, TIME_OUT)
    result = run(sdk, "plain")
    assert (result.status, result.details["failure"]) == ("error", "hang")
    assert "[hang] while running" in result.message
    assert len({event["pid"] for event in sdk.events("load")}) == 2 + 1  # the last tests the core
    assert "FATAL-RT-UNDEFINED-STATE" in kept_output(result)


def test_a_stage_that_never_answers_is_killed(sdk, monkeypatch):
    assert run(sdk, "plain", compile_only=True).status == "passed"
    monkeypatch.setitem(workbench.RETRIES, failures.Action.RETRY, 0)
    sdk.plan("import-nrtpy", "hang")
    result = run(sdk, "plain", timeout_s=1)
    assert (result.status, result.details["failure"]) == ("error", "hang")
    assert "while starting the SDK" in result.message
    assert "--timeout" in result.message
    assert not [child for child in psutil.Process().children(True) if "stage_run.py" in " ".join(child.cmdline())]


def test_a_compiler_that_never_answers_is_no_hang_of_the_kernel(sdk):
    sdk.plan("compile", "hang")
    assert run(sdk, "plain", timeout_s=0.5).details["failure"] == "compiler-time-out"


def test_an_overflowing_trace_is_retried_without_dge_notifications(sdk):
    sdk.plan("trace", MESSAGES["trace-overflow"][0])
    assert run(sdk, "plain").status == "passed"
    assert [event["dge"] for event in sdk.events("trace")] == ["1", "0"]
    assert len(sdk.events("load")) == 1


def test_a_neff_that_does_not_load_is_compiled_again(sdk):
    sdk.plan("load", "NRT_FAILURE(6): Failed to load model")
    assert run(sdk, "plain").status == "passed"
    assert len(sdk.events("compile")) == 2


def test_a_compiler_error_fails_its_case_and_is_not_cached(sdk):
    sdk.plan("compile", "[NCC_INLA001] Allocated memory out of bound {tile}@SB")
    result = run(sdk, "plain")
    assert (result.status, result.details["failure"]) == ("failed", "does-not-fit")
    assert "{tile}@SB" in result.message
    assert "NCC_INLA001" in result.artifacts["1-scale/log-neuron-cc.txt"].read_text()
    assert not sdk.events("load")
    assert run(sdk, "plain", compile_only=True).metrics["neffs_cached"] == 0


def test_an_error_of_several_lines_before_the_compiler_starts_is_shown_whole(sdk):
    sdk.plan("specialise", "dst has 129 partitions\n    nisa.dma_copy(dst=tile, src=x)\n    ^")
    result = run(sdk, "plain")
    assert (result.status, result.details["failure"]) == ("failed", "compiler-error")
    assert "AssertionError: dst has 129 partitions nisa.dma_copy" in result.message


def test_a_case_cannot_hide_a_failed_launch_by_falling_back(sdk):
    sdk.plan("execute", "NRT_EXEC_OOB(1006): Failed to execute model")
    result = run(sdk, "falls_back")
    assert (result.status, result.details["failure"]) == ("failed", "out-of-bounds")
    assert len(sdk.events("load")) == 1


def test_a_runner_that_is_unfit_stops_the_sweep_and_its_output_is_kept(sdk):
    sdk.plan("load", "NRT:nrt_init Unable to determine Neuron Driver version.\nNRT_FAILURE(1): init")
    with pytest.raises(UnfitEnvironmentError, match="aws-neuronx-dkms") as raised:
        run(sdk, "plain")
    assert "NRT:nrt_init" in Path(re.search(r"output is in (.*)\.$", str(raised.value))[1]).read_text()


def test_a_call_that_leaves_no_neff_is_not_blamed_on_the_kernel(sdk):
    sdk.plan("keep-neff", "no")
    result = run(sdk, "plain")
    assert (result.status, result.details["failure"]) == ("error", "no-neff")


def test_an_abort_fails_its_case_alone_if_the_core_then_runs_a_small_kernel(sdk):
    sdk.plan("load", BUSY)
    sdk.plan("execute", ABORT, ABORT)
    result = run(sdk, "plain")
    assert (result.status, result.details["failure"], result.stops_sweep) == ("failed", "aborted", False)
    assert "ran on core 2" in result.message
    assert [event["core"] for event in sdk.events("load")] == [0, 2, 2, 2]
    assert [name for name in result.artifacts if name.endswith(".neff")] == ["1-scale/kernel.neff"]


def test_a_core_that_then_gets_a_small_kernel_wrong_stops_the_sweep_resumably(sdk):
    sdk.plan("execute", ABORT, ABORT, "corrupt")
    with pytest.raises(UnfitEnvironmentError, match=r"(?s)Core 0 is faulty.*--resume"):
        run(sdk, "plain")


@pytest.mark.parametrize(("clock", "wrong"), [("device", False), ("host", True)])
def test_a_failed_timing_keeps_the_accuracy_and_the_neff_but_does_not_pass(sdk, clock, wrong):
    sdk.plan(f"benchmark-{clock}", NO_EVENTS)
    sdk.plan("execute", *["corrupt"] * 2 * wrong)
    result = run(sdk, "plain")
    assert (result.status, result.metrics["max_abs_err"] > 0) == ("failed" if wrong else "error", wrong)
    assert (result.details["failed_stage"], NO_EVENTS in result.message) == ("time", True)
    assert not [name for name in result.metrics if "latency" in name]
    assert {"1-scale/kernel.neff", "1-scale/profile.ntff"} <= result.artifacts.keys()


def test_a_timing_that_never_ends_is_named_and_keeps_the_accuracy(sdk, monkeypatch):
    def out_of_time_once_timing(self, timeout=None):
        while timeout and self.poll() is None:
            if sdk.events("benchmark"):
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.05)
        return wait(self)

    wait = subprocess.Popen.wait
    monkeypatch.setattr(subprocess.Popen, "wait", out_of_time_once_timing)
    sdk.plan("benchmark-device", "hang")
    sdk.plan("import-nrtpy", "", "hang")  # the second try gets less far
    result = run(sdk, "plain")
    assert (result.status, result.details["failure"], result.metrics["max_abs_err"]) == ("error", "hang", 0)
    assert "[hang] while timing" in result.message


@pytest.mark.parametrize(
    ("name", "fault"), [("plain", "empty"), ("plain", "undecodable"), ("in_place", "NRT_RESOURCE(4)")]
)
def test_a_trace_that_fails_is_captured_by_the_command_line_on_the_real_inputs(sdk, name, fault):
    sdk.plan("trace", fault)
    result = run(sdk, name)
    assert (result.status, result.details["traced_by"]) == ("passed", "neuron-explorer capture")
    assert result.metrics["profile_total_us"] == pytest.approx(20)
    assert [event["dge"] for event in sdk.events("capture")] == [True]


def test_a_case_that_cannot_be_traced_at_all_passes_with_a_warning(sdk):
    sdk.plan("trace", "undecodable")
    sdk.plan("capture", "Unable to determine Neuron Driver version.")
    result = run(sdk, "plain")
    assert (result.status, result.metrics["device_latency_p50_us"]) == ("passed", pytest.approx(20))
    assert "profile_total_us" not in result.metrics
    (warning,) = [finding.message for finding in result.findings if finding.kind == "device"]
    assert "cannot read the session" in warning
    assert "Driver version" in warning
    assert "1-scale/profile.ntff" in result.artifacts


def test_bad_memory_while_tracing_still_discards_the_sweep(sdk):
    sdk.plan("trace", MESSAGES["hardware-fault"][0])
    assert run(sdk, "plain").stops_sweep


def test_a_line_that_is_cut_short_keeps_no_part_of_a_secret(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up-token-of-some-length")
    assert "made-up" not in failures.classify("x" * 485 + " made-up-token-of-some-length").evidence
