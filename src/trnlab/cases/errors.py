"""The problems that end a command with one message, and the one that skips a case."""


class UsageError(Exception):
    """Wrong usage, configuration or suite."""

    exit_code = 2


class UnfitEnvironmentError(Exception):
    """No device, no SDK, or a store that cannot be used."""

    exit_code = 3


class Skip(Exception):
    """Raised by a suite, a sweep function or a backend, with the reason why a case cannot run here."""
