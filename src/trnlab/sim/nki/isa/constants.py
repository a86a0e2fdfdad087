"""`nki.isa.constants`."""

from trnlab.sim.state.enums import MatmulPerfMode as matmul_perf_mode
from trnlab.sim.state.enums import NcVersion as nc_version
from trnlab.sim.state.enums import OobMode as oob_mode
from trnlab.sim.state.enums import ReduceCmd as reduce_cmd
from trnlab.trace.enums import DgeMode as dge_mode
from trnlab.trace.enums import DmaEngine as dma_engine
from trnlab.trace.enums import Engine as engine

tensor_engine = engine.tensor
vector_engine = engine.vector
scalar_engine = engine.scalar
gpsimd_engine = engine.gpsimd
unknown_engine = engine.unknown
