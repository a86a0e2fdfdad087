"""Sweeps and their results in MLflow. No other package imports MLflow, and this one only when a store is opened."""

from trnlab.tracking.provenance import Provenance
from trnlab.tracking.recorder import Recorder
from trnlab.tracking.store import Store

__all__ = ["Provenance", "Recorder", "Store"]
