"""What the SDK's error messages mean, and what to do about each.

The wordings are those of the Neuron runtime's and nrtpy's troubleshooting guides and the compiler's error index.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from trnlab.privacy.secrets import scrub


class Action(Enum):
    WAIT = auto()
    """Try again shortly, on another core if there is one."""
    RETRY = auto()
    """Try once more in a new process."""
    TEST_CORE = auto()
    """Try once more in a new process. If that fails too, a small kernel tells whether the core or the case is bad."""
    RECOMPILE = auto()
    FAIL = auto()
    """The kernel is at fault."""
    ERROR = auto()
    """The case could not be run; others may."""
    STOP = auto()
    """No case can run on this machine."""
    DISCARD = auto()
    """Nothing that this machine measured can be trusted."""


class Kind(NamedTuple):
    name: str
    pattern: str
    action: Action
    advice: str


# The first match wins. A hardware fault, an abort and a trace overflow all come with a time-out, so they precede it.
# Statuses are matched by name, since the vendor's pages disagree on their numbers; PyTorch gives only the number.
KINDS = (
    Kind(
        "hardware-fault",
        r"Uncorrectable (HBM )?memory error|NEURON_HW_ERR=\w*(UNCORRECTABLE|_UE\b)|NRT_EXEC_HW_ERR_\w*_UE\b"
        r"|NRT status: 120[125]\b",
        Action.DISCARD,
        "Replace the instance (a reboot fixes NRT_EXEC_HW_ERR_REPAIRABLE_HBM_UE) and run the sweep again.",
    ),
    Kind(
        "aborted",
        r"engine \d+ is in an abort state|NEURON_HW_ERR=|NRT_HW_ERROR|NRT_EXEC_HW_ERR_|NRT_EXEC_UNIT_UNRECOVERABLE"
        r"|NRT status: (101|120[03])\b|DMA engine encountered an unrecoverable error",
        Action.TEST_CORE,
        "A kernel can cause this on a healthy chip: look for a DMA that spans 4 GiB or leaves its tensor.",
    ),
    Kind(
        "core-busy",
        r"Neuron ?Core\(s\) not available|NRT_EXEC_NC_BUSY",
        Action.WAIT,
        "Another program holds the core; `neuron-ls` names it.",
    ),
    Kind(
        "driver-mismatch",
        r"requires Neuron Driver version|is not compatible with the installed aws-neuron-dkms",
        Action.STOP,
        "Upgrade aws-neuronx-dkms to the runtime's release.",
    ),
    Kind(
        "too-few-cores",
        r"Could not open the nd\d+|Could not find VNC id",
        Action.STOP,
        "Check NEURON_RT_VISIBLE_CORES, and which /dev/neuron* devices this container has.",
    ),
    Kind(
        "no-driver",
        r"Unable to determine Neuron Driver version|TDRV not initialized|Failed to initialize devices",
        Action.STOP,
        "Install and load aws-neuronx-dkms.",
    ),
    Kind(
        "no-runtime",
        r"libnrt\.so\.1: cannot open shared object file|nki\.runtime is not available",
        Action.STOP,
        "Install aws-neuronx-runtime-lib.",
    ),
    Kind(
        "runtime-too-old",
        r"NEFF version mismatch|Unsupported hardware operator code|NRT_UNSUPPORTED_NEFF_VERSION",
        Action.ERROR,
        "Upgrade aws-neuronx-runtime-lib to the compiler's release.",
    ),
    Kind(
        "system-too-old",
        r"version `GLIBC(XX)?_[\d.]+' not found",
        Action.ERROR,
        "This wheel of the SDK needs a newer system. AWS's instructions for native PyTorch use Ubuntu 26.04.",
    ),
    Kind("no-compiler-backend", r"libarchive\.so\.13", Action.STOP, "Install libarchive13."),
    Kind(
        "wrong-lnc",
        r"Mismatch detected between Runtime configuration and NEFF|compiled with --lnc=\d|NCC_EVRF066"
        r"|NRT_LOAD_NOT_ENOUGH_NC",
        Action.RECOMPILE,
        "The NEFF was compiled for another LNC.",
    ),
    Kind(
        "trace-overflow",
        r"NRT_EXEC_SW_NQ_OVERFLOW|NRT status: 1204\b",
        Action.RETRY,
        "The trace overflowed its queue.",
    ),
    Kind(
        "out-of-bounds",
        r"NRT_EXEC_OOB|due to out-of-bound access",
        Action.FAIL,
        "An indirect access left its tensor: check the indices.",
    ),
    Kind("nan-produced", r"NRT_EXEC_COMPLETED_WITH_NUM_ERR", Action.FAIL, "The kernel produced a NaN."),
    Kind(
        "hang",
        r"execution timeout \(|inference timeout|NRT_TIMEOUT",
        Action.TEST_CORE,
        "Look for a barrier that one core misses, or a device loop that never ends.",
    ),
    Kind(
        "no-timing",
        r"No nc_exec_running events captured|the runtime's \w+ timer gave",
        Action.ERROR,
        "The runtime's timer needs SDK 2.32 or later. `trnlab doctor` shows whether it works for a small kernel.",
    ),
    Kind(
        "out-of-memory",
        r"NRT_RESOURCE|mc_alloc: device mempool|NCC_(EOOM00[12]|EVRF009|EXSP001)",
        Action.FAIL,
        "The tensors do not fit in HBM; tracing takes about 5 GB more.",
    ),
    Kind(
        "bad-input",
        r"NRT_INVALID\(|NRT_EXEC_BAD_INPUT|TensorMismatch:",
        Action.ERROR,
        "The launch's tensors are not those of the NEFF.",
    ),
    Kind(
        "wrong-target",
        r"NEFF arch: ?\w+, instance arch",
        Action.RECOMPILE,
        "The NEFF was compiled for another chip: check --target.",
    ),
    Kind(
        "no-start",
        r"Failed to initialize NRT runtime",
        Action.RETRY,
        "The runtime did not start. `trnlab doctor` shows whether it does for a small kernel.",
    ),
    Kind(
        "load-failed",
        r"NRT_FAILURE\(\d+\).*[Ll]oad",
        Action.RECOMPILE,
        "The runtime did not load the NEFF. That status is a general one, so look at its ERROR lines.",
    ),
    Kind(
        "does-not-fit",
        r"Allocated memory out of bound",
        Action.FAIL,
        "The tiles exceed SBUF or PSUM: make them smaller or fewer.",
    ),
    Kind(
        "graph-break",
        r"torch\._dynamo\.exc\.Unsupported",
        Action.FAIL,
        "A model must trace as one graph; the kept output names its line.",
    ),
    Kind(
        "compiler-error",
        r"\bNCC_[A-Z]+\d+|failed verification|verification failed",
        Action.FAIL,
        "The compiler refused the kernel; its log is kept with the case.",
    ),
)
KINDS_BY_NAME = {kind.name: kind for kind in KINDS}
NOT_COMPILED = KINDS_BY_NAME["compiler-error"]
OUT_OF_TIME = Kind("hang", "", Action.RETRY, "If it only needs longer, raise --timeout. Its output is kept.")
COMPILER_OUT_OF_TIME = Kind("compiler-time-out", "", Action.ERROR, "Raise --timeout, or unroll less.")
NO_NEFF = Kind(
    "no-neff", "", Action.ERROR, "This release of NKI may keep it elsewhere: please report `trnlab doctor --bundle`."
)
EMPTY_TRACE = Kind("empty-trace", "", Action.ERROR, "`trnlab doctor` shows whether this machine can trace at all.")
UNDECODED = Kind("undecoded-trace", "", Action.ERROR, "The NTFF is kept, for a later try.")
UNKNOWN = Kind("unknown", "", Action.ERROR, "The stage's output is kept with the case.")

STAGES = {
    "start": "starting the SDK",
    "compile": "compiling",
    "load": "loading",
    "run": "running",
    "time": "timing",
    "trace": "tracing",
    "decode": "decoding the trace",
}
# Where the line that matches is only a heading or a general status, these lines hold the cause.
_COMPILER_REASONS = r"\berror: |\bReason: "
_RUNTIME_REASONS = r"\bERROR +\w+:"
_REASONS = {
    "compiler-error": _COMPILER_REASONS,
    "does-not-fit": _COMPILER_REASONS,
    "no-start": _RUNTIME_REASONS,
    "load-failed": _RUNTIME_REASONS,
    "unknown": _RUNTIME_REASONS,
}
_MOST_REASONS = 4


@dataclass(eq=False)
class StageError(Exception):
    """A stage of the device path failed."""

    kind: Kind
    evidence: str
    stage: str = ""
    """A key of `STAGES`."""
    call: str = ""
    """The SDK's call, or the command, that was under way."""
    secured: dict[str, Any] = field(default_factory=dict)
    """The part of the answer that earlier stages of the same process gave."""

    def __str__(self) -> str:
        during = f"while {STAGES[self.stage]}: " if self.stage else ""
        return f"[{self.kind.name}] {during}{self.evidence}\n{self.kind.advice}"

    def raise_if_fatal(self) -> None:
        """For a stage that a case can do without."""
        if self.kind.action is Action.DISCARD:
            raise self


def classify(output: str, otherwise: Kind = UNKNOWN) -> StageError:
    """The failure that a stage's output shows, with the line that shows it and those that give its reason."""
    kind, line = otherwise, output.strip().rpartition("\n")[2]
    for candidate in KINDS:
        if match := re.search(candidate.pattern, output):
            kind, line = candidate, output[output.rfind("\n", 0, match.end()) + 1 :].partition("\n")[0]
            break
    pattern = _REASONS.get(kind.name)
    reasons = [other for other in output.splitlines() if pattern and re.search(pattern, other)]
    lines = list(dict.fromkeys(map(_shorten, [line, *reasons])))[: 1 + _MOST_REASONS]
    return StageError(kind, "\n".join(lines) or "it printed nothing")


def _shorten(line: str) -> str:
    """Masked before it is cut, since half a secret would not be recognised."""
    return " ".join(scrub(line).split())[:500]
