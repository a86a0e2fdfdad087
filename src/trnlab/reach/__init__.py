"""Which code and values a kernel depends on. It imports nothing else of the lab.

The check of the Python subset, `code_hash` and the bundle for the Neuron SDK all read this one answer.
"""

from trnlab.reach.walk import Reach

__all__ = ["Reach"]
