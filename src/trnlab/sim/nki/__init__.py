"""What `import nki` gives: NKI's names for the simulator's parts."""

from typing import Any as _Any

from trnlab.sim.launch.kernel import Kernel, jit
from trnlab.sim.launch.kernel import as_kernel as simulate
from trnlab.sim.launch.kernel import execute_once as execute
from trnlab.sim.launch.legacy import explain_missing as _explain_missing
from trnlab.sim.launch.multi_rank import multi_rank_simulate
from trnlab.sim.launch.multi_rank import multi_rank_simulate as multi_rank_execute
from trnlab.sim.launch.rank_findings import MultiRankExecutionError
from trnlab.sim.launch.restrictions import restrict_module as _restrict
from trnlab.sim.nki import collectives, compiler, experimental, isa, language, lnc, simulator, typing
from trnlab.sim.nki.language import dtypes as dtype
from trnlab.sim.state.choice import chosen_release as _chosen_release

_missing = _explain_missing("nki")


def __getattr__(name: str) -> _Any:
    return f"{_chosen_release() or '0.6'}.0+trnlab" if name == "__version__" else _missing(name)


_restrict(globals(), "nki")
