"""The layer contracts rule out circles between packages. This keeps those inside one small."""

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components

MOST_FILES = 4


def test_no_import_circle_has_more_than_four_files():
    graph = grimp.build_graph("trnlab", "trnlab_kernels", cache_dir=None)  # with those in functions and for types
    modules = np.array(sorted(graph.modules))
    imports = np.array([np.isin(modules, list(graph.find_modules_directly_imported_by(str(one)))) for one in modules])
    assert imports.sum() > len(modules)
    count, labels = connected_components(imports, connection="strong")
    groups = (modules[labels == label].tolist() for label in range(count))
    assert [group for group in groups if len(group) > MOST_FILES] == []
