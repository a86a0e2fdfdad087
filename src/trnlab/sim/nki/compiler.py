"""`nki.compiler`."""

from trnlab.sim.launch.configs import (
    AddressRotation,
    Allocation,
    AllocationMode,
    CompileConfig,
    OptLevel,
    SchedulingHeuristic,
    SpecializationConfig,
)
from trnlab.sim.launch.restrictions import restrict_module as _restrict

_restrict(globals(), "nki.compiler")
