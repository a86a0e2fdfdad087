"""What `import nki` gives: NKI's names for the simulator's parts."""

from trnlab.sim.launch.kernel import Kernel, jit
from trnlab.sim.launch.kernel import as_kernel as simulate
from trnlab.sim.launch.legacy import explain_missing as _explain_missing
from trnlab.sim.nki import collectives, experimental, isa, language, simulator, typing
from trnlab.sim.nki.language import dtypes as dtype

__version__ = "0.6.0+trnlab"

__getattr__ = _explain_missing("nki")
