"""Fitting the bundled cost tables, and the tables that each family of kernels is scored with."""

from dataclasses import replace
from statistics import median

from trnlab.timing import cost_table, estimate
from trnlab.timing.fitting import Measurement, fit

# Each fit starts from a documented value or a measurement of single instructions, and not from the shipped value.
# So a constant that only the left-out family could have shown keeps its start. The second number is as in `FITTED`.
STARTS = {
    "launch_us": (10, 0.3),
    "profiler_us": (4.25, 0.3),
    "semaphore_us": (0.1, 0.7),
    "float32_stationary_cycles": (1, 1.5),
    "warm_up_us": (3, 1),
    "pause_us": (1, 1.5),
    "software_issue_us": (0.65, 0.05),
    "hardware_issue_us": (0.6, 0.1),
    "static_issue_us": (0.3, 0.7),
    "least_issue_us": (0.3, 1),
    "run_time_offset_us": (0.2, 1),
    "dma_efficiency": (0.95, 0.05),
    "descriptor_us": (0.012, 0.15),
    "hbm_efficiency": (0.84, 0.05),
    "dma_latency_us": (0.9, 0.3),
    "software_latency_us": (0.25, 1),
}
TRN3_LAUNCH_US = 13
"""A published probe's total_exec_time of 13 µs, plus 12 to total_time, less the profiler and its instructions."""
TRN3_SPREADS = {"launch_us": 0.3, "semaphore_us": 0.7}
SBUF_SHARES = (1.0, 0.9, 0.8, 0.7)
WITHOUT_COUNTERS = {"crowded_sbuf_share": 1.0, "reload_window": 0}
"""Two constants come from the bytes that the profiler counted, which only matmuls have. These values turn them off."""
MAX_FITTED_INSTRUCTIONS = 10_000
"""Longer traces are scored but not fitted to, for speed."""


def with_constants(table, **constants):
    return replace(table, chip=replace(table.chip, **constants))


def byte_errors(rows, traces, table):
    return [estimate(traces[row.id], table).hbm_bytes / row.counters["dma_bytes"] - 1 for row in rows]


def fit_bytes(rows, traces):
    """The median error of the bytes moved by the settings that spill, for each share of SBUF."""
    tables = {share: with_constants(cost_table("trn2"), crowded_sbuf_share=share) for share in SBUF_SHARES}
    return {share: median(map(abs, byte_errors(rows, traces, table))) for share, table in tables.items()}


def fit_times(rows, traces, sbuf_share):
    """The fitted tables by chip, and for each row the table that was fitted without its family."""
    starts = {name: start for name, (start, _) in STARTS.items()}
    start = with_constants(cost_table("trn2"), crowded_sbuf_share=sbuf_share, **starts)
    spreads = {name: spread for name, (_, spread) in STARTS.items()}
    fitted = fit(_measurements(rows, traces, "trn2"), start, spreads, max_folds=len(rows))
    tables = {"trn2": fitted.costs}
    if on_trn3 := _measurements(rows, traces, "trn3"):
        tables["trn3"] = fit(on_trn3, _for_trn3(fitted.costs), TRN3_SPREADS, max_folds=0).costs
    without = {row.id: fitted.left_out_costs.get(row.family, fitted.costs) for row in rows}
    return tables, without | {row.id: _for_trn3(without[row.id]) for row in rows if row.chip == "trn3"}


def _measurements(rows, traces, chip):
    return [
        Measurement(row.id, [traces[row.id]], row.latency_us, row.family, profiled=row.profiled)
        for row in rows
        if row.chip == chip and len(traces[row.id].instructions) <= MAX_FITTED_INSTRUCTIONS
    ]


def _for_trn3(table):
    """trn3's own measurements of single instructions, and for the rest the constants of this table of trn2."""
    trn2, trn3 = cost_table("trn2").chip, cost_table("trn3").chip
    borrowed = [name for name in STARTS if name in TRN3_SPREADS or getattr(trn2, name) == getattr(trn3, name)]
    constants = {name: getattr(table.chip, name) for name in borrowed} | {"launch_us": TRN3_LAUNCH_US}
    return with_constants(cost_table("trn3"), **constants)
