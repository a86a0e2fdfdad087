"""The device path's parsers, on outputs that the Neuron tools really printed."""

import argparse
import json
import math
from pathlib import Path

from trnlab.backends.neuron import host, profile

# The tool's seconds and cycles end at slightly different moments. A wrong unit is off by a factor of 100 or more.
CLOCKS_AGREE = 0.01


def check_listing(file):
    found, devices = host.parse_listing(file.read_text()), json.loads(file.read_text())
    chip = file.name.split(".")[1].partition("-")[0].replace("inf2", "trn1")
    assert found.chip == chip, found
    assert len(found.physical_cores) == len(devices) * (2 if chip == "trn1" else 8), found
    print(f"{file.name}: {found.machine}, {len(found.physical_cores)} physical cores, {len(found.holders)} holders")


def check_summary(file):
    summaries = profile.parse_summaries(file.read_text())
    assert summaries
    for summary in summaries:
        metrics = profile.profile_metrics([summary])
        assert metrics.keys() == (profile.TIMES | profile.SHARES | profile.COUNTS).keys()
        # Other fields than those that are parsed give the same figures: trn2's cycles at 1.2 GHz, and busy seconds.
        assert math.isclose(metrics["profile_total_us"], summary["neuroncore_cycle_count"] / 1200, rel_tol=CLOCKS_AGREE)
        for engine in profile.ENGINES:
            busy_us = 1e6 * summary[f"{engine}_engine_active_time"]
            assert math.isclose(
                metrics[f"profile_{engine}_pct"], 100 * busy_us / metrics["profile_total_us"], rel_tol=CLOCKS_AGREE
            )
        print(f"{file.name}: {metrics['profile_total_us']:.0f} µs, MFU {metrics['profile_mfu_pct']:.1f}%")


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds neuron-tools/")
    data = parser.parse_known_args(argv)[0].data
    if data is None or not (data / "neuron-tools").is_dir():
        print("skipped the Neuron tools' parsers: they need --data DIR, with neuron-tools/ in it")
        return
    for pattern, check in ("neuron-ls.*.json", check_listing), ("summary-json.*.json", check_summary):
        for file in sorted((data / "neuron-tools").glob(pattern)):
            check(file)


if __name__ == "__main__":
    main(None)
