"""`nki.collectives`."""

from trnlab.sim.isa.collectives.fixed import (
    all_gather,
    all_reduce,
    all_to_all,
    collective_permute,
    collective_permute_implicit,
    collective_permute_implicit_reduce,
    reduce_scatter,
)
from trnlab.sim.isa.collectives.groups import (
    ReplicaGroup,
    collective_permute_implicit_current_processing_rank_id,
    rank_id,
    rg_partition_op,
    self_index_in_replica_group,
)
from trnlab.sim.isa.collectives.variable import (
    all_gather_v,
    all_gather_v_prepare,
    all_gather_v_trigger,
    all_to_all_v,
    all_to_all_v_prepare,
    all_to_all_v_trigger,
)
from trnlab.sim.isa.slips import guard_exports as _guard_exports
from trnlab.sim.launch.restrictions import restrict_module as _restrict

_guard_exports(globals(), "nki.collectives")
_restrict(globals(), "nki.collectives")
