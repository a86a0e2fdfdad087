"""Running torch code on the device: a case's formula, or a model."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trnlab.backends.neuron import profile, runtime
from trnlab.backends.neuron.bundle import pack
from trnlab.backends.neuron.failures import StageError
from trnlab.backends.neuron.folders import cache_folder
from trnlab.backends.neuron.stages.stage_files import read_array
from trnlab.backends.neuron.workbench import Workbench
from trnlab.backends.sampling import Sampling
from trnlab.cases.errors import Skip

METHOD = "torch.compile, synchronised wall clock"


@dataclass(frozen=True)
class ProgramRun:
    first_call_s: float
    """Mostly the compiler's time."""
    ops: dict[str, int]
    """A model's custom ops, counted in its traced graph."""
    neffs: list[Path]
    graph_inputs: list[np.ndarray] | None
    """A formula's tensors in the order of its graph's inputs; None unless it is a single graph."""
    outputs: list[Any] = field(default_factory=list)
    """One for each call."""
    repeated: Any = None
    """The first call's output, computed again."""
    samples: list[float] = field(default_factory=list)
    """The first call's wall-clock time in microseconds."""
    summaries: list[profile.Summary] = field(default_factory=list)
    fallback_ops: list[str] = field(default_factory=list)
    """The ops that ran on the CPU after all."""
    timing_error: StageError | None = None


def require_torch(bench: Workbench) -> None:
    if "torch" not in bench.toolkit.environments:
        raise Skip(bench.toolkit.gaps["torch"])


def run_program(
    bench: Workbench,
    label: str,
    program: Callable[..., Any],
    calls: Sequence[tuple[Any, Any]],
    *,
    sampling: Sampling | None,
    is_model: bool = False,
    compile_only: bool = False,
) -> ProgramRun:
    """Run `program(*args, **kwargs)` for each call. For a model, `program` is its builder."""
    require_torch(bench)
    folder = bench.folder(label)
    bundle = pack((program, list(calls)))
    # A cache for each program, because a profile takes along every NEFF of the cache that it used.
    versions = "-".join(bench.toolkit.environments["torch"].versions[name] for name in ("torch-neuronx", "neuronx-cc"))
    cache = cache_folder() / "neff" / "torch" / versions / f"{bench.target}-lnc{bench.lnc}-{bundle.digest[:32]}"
    job = {
        "bundle": bundle.write(folder / "bundle"),
        "is_model": is_model,
        "compile_only": compile_only,
        "warmup": sampling.warmup if sampling else 0,
        "iterations": sampling.iterations if sampling else 0,
        "warmup_s": bench.warmup_s,
        "profile": folder / "profile",
    }
    variables = {
        "TORCH_NEURONX_DISABLE_FALLBACK_EXECUTION": "1",
        "TORCH_NEURONX_FALLBACK_ONLY_FOR_UNIMPLEMENTED_OPS": "1",  # or an op that fails between graphs runs on the CPU
        "TORCH_NEURONX_NEFF_CACHE_DIR": str(cache),
        "TORCH_NEURONX_DEBUG_DIR": str(folder / "debug"),
        "TORCH_NEURONX_PRESERVE_COMPILATION_ARTIFACTS": "1",
    }
    if compile_only:
        variables["TORCH_NEURONX_COMPILE_ONLY"] = "1"
    if not bench.toolkit.host:
        variables["NEURON_RT_FAKE_INSTANCE_TYPE"] = f"{bench.target}.48xlarge"
    try:
        if bench.toolkit.host:
            answer, error = runtime.run_in_stages(bench, "torch", "stage_torch.py", job, folder, variables)
        else:
            answer, error = bench.run("torch", "stage_torch.py", job, folder, variables), None
    finally:
        bench.keep(*sorted(folder.glob("debug/neuronx-cc/*/log-neuron-cc.txt")))
    timed = "samples" in answer
    summaries = _read_profile(bench, folder, error) if timed else []
    return ProgramRun(
        first_call_s=answer["first_call_s"],
        ops=answer.get("ops", {}),
        neffs=_keep_neffs(bench, cache, folder),
        graph_inputs=_load(answer["graph_inputs"]),
        outputs=_load(answer.get("outputs", [])),
        repeated=_load(answer.get("repeated")),
        samples=answer.get("samples", []),
        summaries=summaries,
        fallback_ops=answer.get("fallback_ops", []),
        timing_error=None if timed else error,
    )


def _read_profile(bench: Workbench, folder: Path, failure: StageError | None) -> list[profile.Summary]:
    """A profile that could not be made, or does not decode, is a warning."""
    if failure is None:
        try:
            return profile.read_session(bench, folder / "profile")
        except StageError as error:
            failure = error
    bench.survived.append(failure)
    bench.warnings.append(
        f"no profile of {folder.name}, since its tracing failed: [{failure.kind.name}] {failure.evidence}"
    )
    return []


def _keep_neffs(bench: Workbench, cache: Path, folder: Path) -> list[Path]:
    """The program's distinct NEFFs: those of its profile, or else those of its cache."""
    if not any(folder.glob("profile/**/*.neff")):
        for number, neff in enumerate(sorted(cache.rglob("*.neff")), start=1):
            bench.keep(shutil.copyfile(neff, bench.folder(f"{folder.name}/profile") / f"graph-{number}.neff"))
    return list({neff.read_bytes(): neff for neff in sorted(folder.glob("profile/**/*.neff"))}.values())


def _load(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_load(item) for item in saved]
    if isinstance(saved, dict):
        is_array = saved.keys() == {"file", "shape", "dtype"}
        return read_array(saved) if is_array else {key: _load(item) for key, item in saved.items()}
    return saved
