"""What differs between NKI's releases, apart from their rules, which say so in the catalogue.

An entry is a name, a keyword as in `function(keyword=)`, or a behaviour in words. Whatever is not listed is the same in
every release. Source: NKI's release notes and API reference.
"""

from __future__ import annotations

from functools import cache

from trnlab.trace.releases import RELEASES, Release, between, find_release

DOUBLED_MX_SCALE = "a scale in quantize_mx that is twice the OCP sample's"
SMALL_HWDGE_TRANSPOSES = "an hwdge transpose of fewer than 16 rows or 128 columns"
TRACER = "tracing as Python"
DYNAMIC_PATTERNS = "a run-time step, count or offset in .ap()"
BATCHED_GATHERS = "a DMA whose vector_offset has several columns"
DEPENDENCY_WITHOUT_KIND = "a dependency without kind="
USABLE_COMPARISONS = "the value of a comparison of scalars"
UNSIGNED_SCALARS = "a uint32 scalar"
SCALAR_CONDITIONS = "a while_loop on a scalar or an int"
PARSER = "NKI_COMPILER_FRONTEND=custom"
BITWISE_OFF_VECTOR = "a bitwise operator on an engine other than Vector"
GATHER_WITHOUT_COUNT = "local_gather without num_valid_indices"


def _in(owner: str, names: str) -> list[str]:
    return [f"{owner}.{name}" for name in names.split()]


def _keywords(function: str, names: str) -> list[str]:
    return [f"{function}({name}=)" for name in names.split()]


_NEED_THE_TRACER = [TRACER, *_in("nki.isa", "NkiScalar scalar_load scalar_store")]
_FIRST_COLLECTIVES = (
    *("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "all_to_all_v"),
    *("collective_permute", "collective_permute_implicit", "collective_permute_implicit_reduce"),
)
_ADDED = {
    "0.4": [
        *_in("nki.isa", "activate2 dma_compute(oob_mode=)"),
        *_in("nki.language", "abs_max abs_min bypass prelu"),
        *_in("nki.language.tile_size", "sbuf_size_bytes sbuf_fmax sbuf_fmax_bytes psum_bank_fmax psum_bank_fmax_bytes"),
        *(f"nki.collectives.{name}(priority=)" for name in _FIRST_COLLECTIVES),
    ],
    "0.5": [
        *_in("NkiTensor", "slice select permute broadcast expand_dim squeeze_dim reshape_dim flatten_dims rearrange"),
        *_in("NkiTensor", "vector_select is_contiguous is_indirect indirect"),
        *_in("nki.language", "float8_e8m0fnu tile_size.psum_num_banks"),
        *(f"nki.collectives.{name}(name=)" for name in (*_FIRST_COLLECTIVES, "rank_id")),
        DOUBLED_MX_SCALE,
    ],
    "0.6": [
        *_in("nki.isa", "topk"),
        *_in("nki.language", "fori_loop while_loop"),
        *_in("nki.collectives", "all_gather_v"),
        SMALL_HWDGE_TRANSPOSES,
    ],
    "0.7": [
        *_NEED_THE_TRACER,
        *_in("nki.compiler", "AddressRotation CompileConfig SpecializationConfig"),
        *_keywords("nki.jit", "compile_config specialization_config"),
        *_in("nki.isa", "dependency sendrecv_compute activation(engine=) activate2(engine=) topk(sorted=)"),
        *_keywords("nki.isa.scalar_tensor_tensor", "reduce_op reduce_res reduce_cmd"),
        *_in("nki.language", "log1p profiler_region_open profiler_region_close"),
        *_in("nki.language", "tiles blocks alloc_tiles alloc_blocks NkiGrid NkiTileGrid NkiBlockGrid"),
        *_in("nki.collectives", "all_gather_v_prepare all_gather_v_trigger all_to_all_v_prepare all_to_all_v_trigger"),
        *_in("nki.collectives", "rg_partition_op"),
        "NkiInstruction.depends_on(kind=)",
        "Kernel.with_schedule(kind=)",
        DYNAMIC_PATTERNS,
        BATCHED_GATHERS,
    ],
    "0.8": [
        *_in("nki", "lnc execute multi_rank_simulate multi_rank_execute MultiRankExecutionError"),
        *_in("nki.lnc", "core_barrier sendrecv sendrecv_compute"),
        *_in("nki.isa", "instruction scalar_alu scalar_load(engine=) scalar_store(engine=)"),
        *_in("nki.language", "if_else fori_loop(unroll=)"),
        *_in("nki.collectives", "self_index_in_replica_group"),
        *_in("nki.compiler", "Allocation AllocationMode OptLevel SchedulingHeuristic"),
        *_keywords(
            "nki.compiler.CompileConfig",
            """
            allocation scheduling opt_level dma_copy_elim tensor_copy_elim element_widening engine_balancing
            register_load_reuse remove_overwritten_writes remove_unused_instructions split_reused_buffers
            sbuf_allocation_fallback experimental_allocation_mode experimental_sbuf_allocation_mode
            experimental_psum_allocation_mode experimental_hbm_allocation_mode experimental_scheduling_heuristic
            """,
        ),
        *_in("NkiInstruction", "schedule_after schedule_before"),
        USABLE_COMPARISONS,
        UNSIGNED_SCALARS,
        SCALAR_CONDITIONS,
    ],
}
_LAST = {"0.7": ["neuronxcc.nki", PARSER]}
_DEPRECATED = {
    "0.7": {DEPENDENCY_WITHOUT_KIND: "pass kind=nisa.dependency.runtime, or kind=nisa.dependency.schedule"},
    "0.8": {
        **{f"nki.isa.{name}": f"use nki.lnc.{name}" for name in ("core_barrier", "sendrecv", "sendrecv_compute")},
        **dict.fromkeys(
            _in("nki.isa", "register_alloc register_move register_load register_store"),
            "use nisa.scalar_load and nisa.scalar_store",
        ),
        BITWISE_OFF_VECTOR: "pass engine=nisa.engine.vector, or leave engine out",
        GATHER_WITHOUT_COUNT: "pass it, since the result is undefined without it",
    },
}

SPANS = {
    **{name: between(first) for first, names in _ADDED.items() for name in names},
    **{name: between(last=last) for last, names in _LAST.items() for name in names},
}
"""The releases that have each entry."""
DEPRECATIONS = {name: (find_release(since), fix) for since, fixes in _DEPRECATED.items() for name, fix in fixes.items()}
"""From which release each is deprecated, and the remedy."""
LAST_WITH_PARSER = max(release for release in RELEASES if release not in SPANS[TRACER])


@cache
def lacking(release: Release | None, has_parser: bool = False) -> frozenset[str]:
    """The entries that a release does not have. With none chosen, everything exists."""
    missing = {name for name, releases in SPANS.items() if release is not None and release not in releases}
    return frozenset(missing.union(_NEED_THE_TRACER if has_parser else ()))
