import tomllib

import pytest

from trnlab.trace.releases import RELEASES, Release, between, describe_releases, find_release

TYPED = [
    "0.7",
    0.7,
    "0.7.0",
    "0.7.1",
    " 0.7\n",
    "v0.7",
    "0.7.x",
    "0.7.0b1",
    "0.7.0+2392.g18aa",
    "NKI 0.7",
    Release(0, 7),
]


@pytest.mark.parametrize("name", [*TYPED, tomllib.loads("nki = 0.70")["nki"]])
def test_a_release_is_found_as_people_write_it(name):
    assert find_release(name) == Release(0, 7)


@pytest.mark.parametrize(
    "name", ["0.9", "0.2", "0.70", "0.77", 7, "", "latest", True, ["0.7"], "0.7,0.8", float("nan")]
)
def test_an_unknown_release_is_refused_with_the_known_ones(name):
    with pytest.raises(ValueError, match=r"choose from 0\.3, 0\.4, 0\.5, 0\.6, 0\.7, 0\.8$"):
        find_release(name)


def test_a_version_of_neuron_is_refused_with_its_release():
    with pytest.raises(ValueError, match=r"Neuron 2\.33 has NKI 0\.7"):
        find_release("2.33.1")


def test_spans_of_releases():
    assert between() == RELEASES == tuple(sorted(RELEASES))
    spans = [between(last="0.6"), between("0.7"), between("0.5", "0.5")]
    assert [describe_releases(span) for span in spans] == ["0.3 to 0.6", "0.7 and 0.8", "0.5"]
