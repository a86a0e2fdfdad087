from tests.cases.judging import judged  # noqa: F401
