"""From a trace and a cost table to a schedule, an estimate and a timeline."""

from trnlab.timing.cost_files import TABLES, Costs, cost_table, load_costs, model_version, save_costs
from trnlab.timing.costs import CostTable, CostTableError
from trnlab.timing.model import estimate
from trnlab.timing.results import Call, CallCost, Estimate, LineCost

__all__ = [
    "TABLES",
    "Call",
    "CallCost",
    "CostTable",
    "CostTableError",
    "Costs",
    "Estimate",
    "LineCost",
    "cost_table",
    "estimate",
    "load_costs",
    "model_version",
    "save_costs",
]
