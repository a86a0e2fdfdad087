"""`nki.typing`: annotations such as `tensor[128, 512]`, which are not enforced."""

from types import GenericAlias


class tensor:
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]


class mutable_tensor(tensor):
    """A kernel argument that the kernel writes."""
