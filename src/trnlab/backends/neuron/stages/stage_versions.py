"""Print the versions of the SDK's packages in this environment, and whether the modules named as arguments import."""

import importlib
import json
import sys
from importlib import metadata

PACKAGES = ("nki", "neuronx-cc", "nrtpy", "torch-neuronx", "torch", "transformers", "numpy", "ml-dtypes")


def main(modules: list[str]) -> None:
    # Metadata tells PyPI's placeholders from the real packages; finding the module does not.
    versions = {name: found.version for name in PACKAGES for found in list(metadata.distributions(name=name))[:1]}
    import_error = ""
    try:
        for module in modules:
            importlib.import_module(module)
    except Exception as error:
        import_error = f"{type(error).__name__}: {error}"
    print("\n" + json.dumps({"versions": versions, "import_error": import_error}))


if __name__ == "__main__":
    main(sys.argv[1:])
