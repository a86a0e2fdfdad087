"""`nki.experimental`: a second way to the device loops."""

from trnlab.sim.nki.language import fori_loop, while_loop
