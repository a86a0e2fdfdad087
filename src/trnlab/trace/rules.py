"""Every kind of finding, and every rule within it."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Rule:
    kind: str
    name: str
    """As in `Finding.rule`. One that ends in `-*` goes on with an argument's name."""

    def covers(self, name: str) -> bool:
        return fnmatchcase(name, self.name) if self.name.endswith("-*") else name == self.name


_NAMES_BY_KIND: dict[str, tuple[str, ...]] = {
    "activation-range": ("input-outside-range",),
    "aliasing": ("live-tiles-overlap",),
    "core-race": (
        "barrier-on-another-tensor", "discarded-read", "shared-dump-row", "unordered-read", "unordered-writes",
        "update-on-both-cores",
    ),
    "deadlock": ("trip-counts-differ", "unmatched-wait"),
    "deprecated": ("dynamic-loop-form",),
    "device": (),
    "device-loop": (
        "body-returns", "bound", "condition", "edge-across-loop", "index-is-read-only", "loop-in-no-reorder",
        "static-dma-in-loop", "step", "tile-escapes-loop",
    ),
    "dtype": (
        "64-bit-argument-*", "argument-dtype", "bitwise-needs-integers", "fill-range", "float-fill", "index-dtype",
        "int64-arithmetic", "matmul-input-types", "operand-dtype", "packed-arithmetic", "packed-fill", "same-dtype",
        "scalar-width", "transpose-dtype", "transpose-widens", "unknown-dtype",
    ),
    "duplicated-work": ("no-program-id", "same-store-on-both-cores"),
    "hbm-overflow": ("tensor-size",),
    "invalid-argument": (
        "activate2-operators", "argument-type", "argument-value", "barrier-cores", "buffer-object", "cumulative-idle",
        "dge-mode", "dma-priority", "dma-rmw-form", "dma-scale", "double-row-tiling", "engine", "engine-needs-hwdge",
        "enum-member", "gather-axis", "gather-width", "ignored-argument", "index-form", "lone-barrier",
        "mixed-operators", "not-a-number", "not-a-register", "not-a-scalar", "not-a-tensor", "one-dynamic-index",
        "onezero-hint", "operator", "operator-only", "random-range", "range-fill", "rank", "reduce-axes", "reduce-init",
        "region-left-open", "region-not-open", "register-source", "repeated-scatter-index", "reverse-reduce",
        "schedule-name", "shape-form", "shuffle-mask", "signature", "skip-needs-index", "slice-form", "tiling",
        "transpose-axes",
    ),
    "invalid-view": ("offset-on-view", "partition-step", "view-form"),
    "kernel-exception": ("python-exception",),
    "legacy-api": (
        "block-axes", "dtype-keyword", "earlier-nki", "grid-axis", "numpy-operator", "par-dim", "platform-target",
        "retired-signature",
    ),
    "not-simulated": (
        "collective", "dynamic-pattern", "grid-data", "grid-dynamic-index", "placed-int64", "scalar-division",
        "stepped-blocks", "transposed-grid",
    ),
    "out-of-bounds": (
        "clamped-operand", "dynamic-index", "empty-view", "gather-index", "grid-index", "index-past-axis", "pattern",
        "slice-clamped", "static-index", "too-many-indices",
    ),
    "over-budget": ("over-budget",),
    "overwritten-input": ("overwritten-input",),
    "psum-accumulation": ("accumulate-onto-non-matmul",),
    "psum-overflow": ("operands-together", "spill", "tile-size"),
    "resource-limit": ("instruction-count", "simulator-memory"),
    "sbuf-overflow": ("operands-together", "spill", "tile-size"),
    "shape-mismatch": ("broadcast", "operand-extent", "partition-broadcast", "too-few-indices", "transpose-rank"),
    "tile-limit": (
        "batched-indices", "mx-even", "operand-size", "partition-count", "partition-groups", "partition-start",
        "partitions-not-adjacent", "psum-alignment", "psum-bank-crossed", "psum-bank-start", "search-axes",
        "transpose-indices", "transpose-rows", "transpose-size",
    ),
    "uninitialized-read": ("read-through-another-tile", "scale-gaps", "unwritten-value-used"),
    "unsupported-on-target": (
        "generation", "matmul-needs-transposed-x", "no-division", "scalar-engine-operators", "scalar-exponent",
    ),
    "unsupported-python": (
        "* expansion", "** expansion", ":=", "`@`", "`is`", "a *args or **kwargs parameter", "a dict comprehension",
        "a generator expression", "a lambda", "a list comprehension", "a set", "a set comprehension",
        "an import inside a function", "class base", "else on a loop", "global", "keyword-only-parameter",
        "list-argument", "match", "nonlocal", "register-as-number", "scalar-as-condition", "tensor-as-array",
        "tensor-as-value", "tensor-operator", "tile-as-condition", "try", "unpacking in a for statement", "yield",
        "yield from",
    ),
    "unwritten-output": ("output-not-covered",),
    "weak-gate": ("weak-gate",),
    "wrong-memory-space": (
        "barrier-space", "gather-source", "gpsimd-psum", "hbm-scalar-operand", "index-space", "operand-space",
        "output-space", "two-psum-inputs",
    ),
}  # fmt: skip

KINDS = tuple(_NAMES_BY_KIND)
RULES = tuple(Rule(kind, name) for kind, names in _NAMES_BY_KIND.items() for name in names)


def is_known(name: str) -> bool:
    """Whether a finding can have this as its kind or its rule."""
    return name in KINDS or any(rule.covers(name) for rule in RULES)


def nearest(name: str) -> str:
    """The kind or rule that is spelt most like `name`."""
    names = [*KINDS, *(rule.name.replace("-*", "-NAME") for rule in RULES)]
    return difflib.get_close_matches(name.lower(), names, n=1, cutoff=0)[0]
