"""Which line of a stack is shown as the user's."""

import json
from pathlib import Path

import pytest

import trnlab
from trnlab.cases.sites import describe_exception, user_site
from trnlab.trace import Site

LAB = Path(trnlab.__file__).parent
OWN, LIBRARY = "/project/kernel.py", "/env/site-packages/numpy/core.py"
PLUMBING = [str(LAB / "cases/judge.py"), str(LAB / "sim/launch/execution.py"), json.__file__, "<string>"]
BUNDLED = [str(LAB / "suites/attention.py"), str(LAB.with_name("trnlab_kernels") / "attention.py")]


@pytest.mark.parametrize(
    ("files", "shown"),
    [
        ([*PLUMBING, LIBRARY, OWN, "/project/suite.py"], OWN),
        ([*PLUMBING, LIBRARY, "/env/dist-packages/other.py"], LIBRARY),
        *(([*PLUMBING, LIBRARY, bundled, OWN], bundled) for bundled in BUNDLED),
        (PLUMBING, None),
    ],
    ids=["own", "library", "bundled suite", "bundled kernel", "none"],
)
def test_the_innermost_line_of_the_user_is_shown_or_else_that_of_a_library(files, shown):
    assert user_site(Site(file, 1) for file in files) == (shown and Site(shown, 1))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import json\njson.loads('')", f"{OWN}:2: JSONDecodeError: Expecting value: line 1 column 1 (char 0)"),
        ("\n\nraise KeyError", f"{OWN}:3: KeyError"),
        ("\nreturn", f"{OWN}:2: SyntaxError: 'return' outside function"),
    ],
    ids=range(3),
)
def test_an_exception_is_described_at_the_users_line(source, said):
    with pytest.raises((ValueError, KeyError, SyntaxError)) as caught:
        exec(compile(source, OWN, "exec"))
    assert describe_exception(caught.value, Site("fallback.py", 9)) == said


def test_an_exception_without_a_line_takes_the_fallback():
    assert describe_exception(SyntaxError("odd"), Site("suite.py", 9)) == "suite.py:9: SyntaxError: odd"
    assert describe_exception(ValueError("odd")) == "ValueError: odd"
