"""`nki.lnc`."""

from trnlab.sim.isa.exchange import core_barrier
from trnlab.sim.isa.lnc import sendrecv, sendrecv_compute
from trnlab.sim.launch.restrictions import restrict_module as _restrict

_restrict(globals(), "nki.lnc")
