from tests.backends.simulating import run, scale  # noqa: F401
