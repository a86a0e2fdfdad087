"""Judging an output that no kernel made."""

import numpy as np
import pytest

from trnlab import Case
from trnlab.cases.judge import judge
from trnlab.cases.result import Result, Status

X = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
BLANK = Result(suite="s", case="s/f", params={}, lnc=1, backend="sim", status=Status.ERROR)


@pytest.fixture
def judged(tmp_path):
    def run(output, x=X, launched=("k",), **fields):
        fields = fields if "check" in fields else {"reference": lambda x: x} | fields
        return judge(BLANK, Case(kernel=print, args=(x,), **fields), output, tmp_path, launched)

    return run
