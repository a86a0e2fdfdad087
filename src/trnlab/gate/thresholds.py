"""How much worse a result may get, for all cases and for those that match a pattern."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Percent = Annotated[float, Field(ge=0, strict=True)]


class Limits(BaseModel):
    """The limits for one case. `inf` switches a rule off."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    estimate_pct: Percent = 2.0
    """How far an estimate may lie over its baseline."""
    latency_pct: Percent = 1.0
    """The least slowdown of a measurement that counts, however quiet the case is."""
    host_pct: Percent = 10.0
    """The same for host time, where the device's time is gated beside it."""
    drift_pct: Percent = 3.0
    """The least slow drift of a measurement that counts."""
    error_factor: Annotated[float, Field(ge=1, strict=True)] = 2.0
    """How many times its baseline an error may be."""

    def stricter(self, other: Limits) -> Limits:
        return Limits(**{name: min(getattr(self, name), getattr(other, name)) for name in Limits.model_fields})

    def looser_than(self, other: Limits) -> list[str]:
        pairs = {name: (getattr(other, name), getattr(self, name)) for name in Limits.model_fields}
        return [f"{name} {old:g} -> {new:g}" for name, (old, new) in pairs.items() if new > old]


class Rule(Limits):
    """Other limits for the case ids that match. Only `*` and `?` are special, since ids contain brackets."""

    match: str

    def matches(self, case: str) -> bool:
        return fnmatchcase(case, self.match.replace("[", "[[]"))


class Thresholds(Limits):
    """The `[tool.trnlab.gate]` table."""

    cases: tuple[Rule, ...] = ()

    def for_case(self, case: str) -> Limits:
        """Each limit comes from the last matching rule that sets it."""
        changes = {
            name: getattr(rule, name)
            for rule in self.cases
            if rule.matches(case)
            for name in rule.model_fields_set - {"match"}
        }
        return self.model_copy(update=changes) if changes else self
