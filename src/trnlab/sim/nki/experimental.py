"""`nki.experimental`: a second way to the device loops."""

from trnlab.sim.language.control import fori_loop, while_loop
