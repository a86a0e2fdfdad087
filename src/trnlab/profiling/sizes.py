"""Bytes as text."""


def size(nbytes: float) -> str:
    return f"{nbytes / 1024:,.1f}".removesuffix(".0") + " KiB" if nbytes >= 1024 else f"{nbytes:.0f} B"
