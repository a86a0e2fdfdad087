"""What the SDK's error messages mean, and what to do about each.

The wordings are those of the Neuron runtime's and nrtpy's troubleshooting guides and the compiler's error index.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple


class Action(Enum):
    WAIT = auto()
    """Try again shortly, on another core if there is one."""
    RETRY = auto()
    """Try once more in a new process."""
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


# The first match wins. A hardware fault and a trace overflow both come with a time-out, so they precede it.
# Statuses are matched by name, since the vendor's pages disagree on their numbers.
KINDS = (
    Kind(
        "hardware-fault",
        r"Uncorrectable (HBM )?memory error|engine \d+ is in an abort state|NEURON_HW_ERR=|NRT_HW_ERROR"
        r"|NRT_EXEC_HW_ERR_|NRT_EXEC_UNIT_UNRECOVERABLE",
        Action.DISCARD,
        "Replace the instance (a reboot fixes NRT_EXEC_HW_ERR_REPAIRABLE_HBM_UE) and run the sweep again.",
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
        r"Could not open the nd\d+|Could not find VNC id|NRT_LOAD_NOT_ENOUGH_NC",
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
        Action.STOP,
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
        r"Mismatch detected between Runtime configuration and NEFF|compiled with --lnc=\d|NCC_EVRF066",
        Action.RECOMPILE,
        "The NEFF was compiled for another LNC.",
    ),
    Kind(
        "trace-overflow",
        r"NRT_EXEC_SW_NQ_OVERFLOW",
        Action.RETRY,
        "The trace overflowed its queue, even without DGE notifications.",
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
        Action.RETRY,
        "Look for a barrier that one core misses, or a device loop that never ends.",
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
        r"NRT_FAILURE\(\d+\).*load|load_from_neff[\s\S]*NRT_FAILURE",
        Action.RECOMPILE,
        "The NEFF is damaged or was compiled for another chip: check --target.",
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
        r"\bNCC_[A-Z]+\d+|failed verification",
        Action.FAIL,
        "The compiler refused the kernel; its log is kept with the case.",
    ),
)
KINDS_BY_NAME = {kind.name: kind for kind in KINDS}
NOT_COMPILED = KINDS_BY_NAME["compiler-error"]
OUT_OF_TIME = Kind("hang", "", Action.RETRY, "If it was still compiling, raise --timeout. Its output is kept.")
COMPILER_OUT_OF_TIME = Kind("compiler-time-out", "", Action.ERROR, "Raise --timeout, or unroll less.")
EMPTY_TRACE = Kind("empty-trace", "", Action.ERROR, "`trnlab doctor` shows whether this machine can trace at all.")
UNKNOWN = Kind("unknown", "", Action.ERROR, "The stage's output is kept with the case.")


class StageError(Exception):
    """A stage of the device path failed."""

    def __init__(self, kind: Kind, evidence: str) -> None:
        super().__init__(kind, evidence)
        self.kind = kind
        self.evidence = evidence

    def __str__(self) -> str:
        return f"[{self.kind.name}] {self.evidence}\n{self.kind.advice}"


def classify(output: str, otherwise: Kind = UNKNOWN) -> StageError:
    """The failure that a stage's output shows, with the line that shows it."""
    for kind in KINDS:
        if match := re.search(kind.pattern, output):
            start = output.rfind("\n", 0, match.end()) + 1
            return StageError(kind, _shorten(output[start:].partition("\n")[0]))
    return StageError(otherwise, _shorten(output.strip().rpartition("\n")[2]) or "it printed nothing")


def _shorten(line: str) -> str:
    return " ".join(line.split())[:500]
