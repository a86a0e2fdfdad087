"""A variant is one kernel, `kernel(x, bad)`: faulty at the line marked `# fault` if `bad`, and else its valid twin."""

import inspect

import numpy as np
import pytest

from trnlab import sim

INPUTS = {
    "random": np.random.default_rng(0).integers(-8, 9, (64, 64)).astype(np.float32),
    "zeros": np.zeros((64, 64), np.float32),
}


def variant(kind, expected=lambda x: x, lnc=1, target="trn2", related=False, nki=None):
    """Turn the kernel into its test. With `related`, the finding must also name the line marked `# other`."""

    def decorate(kernel):
        @pytest.mark.parametrize("x", INPUTS.values(), ids=INPUTS.keys())
        def test(x):
            errors = sim.run(kernel, (x.copy(), True), lnc=lnc, target=target, nki=nki).errors
            assert {(error.kind, error.file, error.line) for error in errors} == {(kind, *marked(kernel, "# fault"))}
            if related:
                assert marked(kernel, "# other")[1] in errors[0].related_lines
            twin = sim.run(kernel, (x.copy(), False), lnc=lnc, target=target, nki=nki)
            assert [finding for finding in twin.findings if finding.rule != "unread-result"] == []
            np.testing.assert_array_equal(twin.outputs, expected(x))

        return test

    return decorate


def marked(kernel, mark):
    lines, first = inspect.getsourcelines(kernel)
    (line,) = [number for number, text in enumerate(lines, first) if text.rstrip().endswith(mark)]
    return inspect.getfile(kernel), line
