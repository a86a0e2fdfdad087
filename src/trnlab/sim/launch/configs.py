"""`nki.compiler`'s options. They are checked, and change neither values nor the estimate."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import Enum
from typing import Any, NamedTuple

from trnlab.sim.state.features import explain_absence, has

AddressRotation = Enum("AddressRotation", {"AUTO": "auto", "ENABLE": "enable", "DISABLE": "disable"})
Allocation = Enum("Allocation", ("COLORING", "LINEAR"))
AllocationMode = Enum("AllocationMode", ("RING", "FAST", "MAX_REUSE"))
OptLevel = Enum("OptLevel", ("O0", "O1", "O2", "O3"))
SchedulingHeuristic = Enum("SchedulingHeuristic", ("ASAP", "CRITICAL_PATH", "DMA_PREFETCH", "TRIVIAL"))

_MODES = [f"experimental_{memory}allocation_mode" for memory in ("", "sbuf_", "psum_", "hbm_")]
_ENUMS: dict[str, type[Enum]] = {
    "address_rotation": AddressRotation,
    "allocation": Allocation,
    "opt_level": OptLevel,
    "experimental_scheduling_heuristic": SchedulingHeuristic,
    **dict.fromkeys(_MODES, AllocationMode),
}
_NEED_LINEAR = ("opt_level", "prefetch_auto", "split_reused_buffers", *_MODES)


@dataclass(frozen=True, kw_only=True)
class CompileConfig:
    """None leaves an option to the compiler."""

    address_rotation: AddressRotation = AddressRotation.AUTO
    non_ssa_legalization: bool | None = None
    dead_code_elim: bool | None = None
    barrier_check: bool | None = None
    prefetch_auto: bool | None = None
    nki_alloc_fallback: bool | None = None
    allocation: Allocation | None = None
    scheduling: bool | None = None
    opt_level: OptLevel | None = None
    dma_copy_elim: bool | None = None
    tensor_copy_elim: bool | None = None
    element_widening: bool | None = None
    engine_balancing: bool | None = None
    register_load_reuse: bool | None = None
    remove_overwritten_writes: bool | None = None
    remove_unused_instructions: bool | None = None
    split_reused_buffers: bool | None = None
    sbuf_allocation_fallback: bool | None = None
    experimental_allocation_mode: AllocationMode | None = None
    experimental_sbuf_allocation_mode: AllocationMode | None = None
    experimental_psum_allocation_mode: AllocationMode | None = None
    experimental_hbm_allocation_mode: AllocationMode | None = None
    experimental_scheduling_heuristic: SchedulingHeuristic | None = None

    def __post_init__(self) -> None:
        given = given_options(self)
        for entry in _entries(self):
            if not has(entry):
                raise TypeError("; ".join(explain_absence(entry)))
        for name in given.keys() & _ENUMS.keys():
            if not isinstance(given[name], _ENUMS[name]):
                raise TypeError(f"{name} must be an nki.compiler.{_ENUMS[name].__name__}, not {given[name]!r}")
        if self.scheduling and self.allocation is not Allocation.LINEAR:
            raise ValueError(f"scheduling=True needs allocation=Allocation.LINEAR, not allocation={self.allocation}")
        if self.allocation is Allocation.COLORING and (unused := [name for name in _NEED_LINEAR if given.get(name)]):
            raise ValueError(f"{unused[0]} needs allocation=Allocation.LINEAR, not Allocation.COLORING")
        if self.experimental_scheduling_heuristic and not self.scheduling:
            raise ValueError("experimental_scheduling_heuristic needs scheduling=True")


@dataclass(frozen=True)
class SpecializationConfig:
    allow_nested_config_override: bool = False


class Configs(NamedTuple):
    """What `nki.jit` was given."""

    compile_config: CompileConfig | None = None
    specialization_config: SpecializationConfig | None = None

    def checked(self) -> Configs:
        for name, given, kind in zip(self._fields, self, (CompileConfig, SpecializationConfig), strict=True):
            if not isinstance(given, kind | None):
                raise TypeError(f"{name} must be an nki.compiler.{kind.__name__}, not a {type(given).__name__}")
        return self

    @property
    def entries(self) -> list[str]:
        """What they use of the table of releases."""
        keywords = [f"nki.jit({name}=)" for name, given in self._asdict().items() if given is not None]
        return keywords + (_entries(self.compile_config) if self.compile_config else [])

    def disagreement(self, nested: Configs) -> str | None:
        """An option that a kernel which is called by this one sets otherwise."""
        if nested.compile_config is None:
            return None
        own, theirs = given_options(self.compile_config or CompileConfig()), given_options(nested.compile_config)
        return next((name for name in theirs | own if own.get(name) != theirs.get(name)), None) if theirs else None


def given_options(config: CompileConfig | SpecializationConfig) -> dict[str, Any]:
    """Those that differ from their defaults."""
    return {field.name: value for field in fields(config) if (value := getattr(config, field.name)) != field.default}


def _entries(config: CompileConfig) -> list[str]:
    return [f"nki.compiler.CompileConfig({name}=)" for name in given_options(config)]
