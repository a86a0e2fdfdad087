"""`nki.isa.constants`."""

from trnlab.sim.enums import DgeMode as dge_mode
from trnlab.sim.enums import DmaEngine as dma_engine
from trnlab.sim.enums import Engine as engine
from trnlab.sim.enums import MatmulPerfMode as matmul_perf_mode
from trnlab.sim.enums import NcVersion as nc_version
from trnlab.sim.enums import OobMode as oob_mode
from trnlab.sim.enums import ReduceCmd as reduce_cmd

tensor_engine = engine.tensor
vector_engine = engine.vector
scalar_engine = engine.scalar
gpsimd_engine = engine.gpsimd
unknown_engine = engine.unknown
