"""The machine's Neuron devices and tools.

This module needs the standard library alone, so that the nox session can run it before it installs anything.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trnlab.cases.errors import UnfitEnvironmentError

TOOLS_FOLDER = "/opt/aws/neuron/bin"
LIBRARY_FOLDER = "/opt/aws/neuron/lib"
PROBE_LIMIT_S = 60
# AWS announced the second in place of the first for SDK 2.34, without its keys.
LISTING_FLAGS = (("--json-output",), ("--output-format", "json"))
# Older tools name no instance type, but every version reports the memory. inf2 has trn1's cores.
CHIP_BY_GIB = {32: "trn1", 96: "trn2", 144: "trn3"}

GET_A_DEVICE = (
    "Run this on a trn2 instance with a Neuron Deep Learning AMI, or install aws-neuronx-dkms, aws-neuronx-runtime-lib "
    "and aws-neuronx-tools there from apt.repos.neuron.amazonaws.com. "
    "Without a device, use `trnlab simulate` or `trnlab device --compile-only`."
)


@dataclass(frozen=True)
class Host:
    """What `neuron-ls` says of this machine."""

    machine: str
    """The instance type, or the chip and its count where the tool does not name one."""
    chip: str
    physical_cores: tuple[int, ...]
    holders: tuple[str, ...] = ()
    """The processes that were using a device."""


def find_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=TOOLS_FOLDER)


def parse_listing(text: str) -> Host | None:
    """Read the JSON of `neuron-ls`, at whichever LNC it was made. None if it lists no device.

    It is an array of devices, or an object that holds one beside what they share. A notice may stand around it.
    """
    start = re.search(r"^\s*(?=\{|\[\s*[\]{]|null)", text, re.MULTILINE)
    listing, _ = json.JSONDecoder().raw_decode(text, start.end() if start else 0)
    objects = list(_objects(listing))
    devices = [each for each in objects if "neuroncore_ids" in each]
    if not devices:
        if listing and not (isinstance(listing, dict) and _lists_nothing(listing)):
            raise ValueError("no device has neuroncore_ids")
        return None
    shared = {key: value for each in objects if each not in devices for key, value in each.items()}
    devices = [shared | device for device in devices]
    cores: list[int] = []
    for device in devices:
        lnc = device.get("logical_neuroncore_config", 1)
        cores += [logical * lnc + offset for logical in device["neuroncore_ids"] for offset in range(lnc)]
    chip = CHIP_BY_GIB.get(round(devices[0].get("memory_size", 0) / 2**30), "unknown")
    holders = {
        f"{process['pid']} {process.get('command', '')}".strip()
        for device in devices
        for process in device.get("neuron_processes") or ()
    }
    machine = devices[0].get("instance_type") or f"{chip} x{len(devices)}"
    return Host(machine, chip, tuple(cores), tuple(sorted(holders)))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(item)


def _lists_nothing(listing: dict[str, Any]) -> bool:
    lists = [value for value in listing.values() if isinstance(value, list)]
    return bool(lists) and not any(lists)


def list_devices(tool: str, flags: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"NEURON_LOGICAL_NC_CONFIG": "1"}  # the one value that every chip has
    environment.pop("NEURON_RT_VISIBLE_CORES", None)
    try:
        return subprocess.run(
            [tool, *flags], env=environment, capture_output=True, errors="replace", timeout=PROBE_LIMIT_S, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnfitEnvironmentError(f"No Neuron device: neuron-ls did not run ({error}). {GET_A_DEVICE}") from error


def probe() -> Host:
    """The machine's devices. Raises UnfitEnvironmentError if it has none."""
    tool = find_tool("neuron-ls")
    if tool is None:
        raise UnfitEnvironmentError(f"No Neuron device: neuron-ls is not on PATH or in {TOOLS_FOLDER}. {GET_A_DEVICE}")
    answers, lists_none = [], False
    for flags in LISTING_FLAGS:
        done = list_devices(tool, flags)
        try:
            if done.stdout.strip() and (host := parse_listing(done.stdout)) and not done.returncode:
                return host
            lists_none |= not re.search(r"unknown (flag|option)|no longer", done.stderr, re.IGNORECASE)
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        said = " ".join(f"{done.stdout[:300]} {done.stderr[-300:]}".split()) or f"exit status {done.returncode}"
        answers.append(f"`neuron-ls {' '.join(flags)}` gave: {said}")
    if lists_none:
        raise UnfitEnvironmentError(f"No Neuron device: neuron-ls lists none ({'; '.join(answers)}). {GET_A_DEVICE}")
    raise UnfitEnvironmentError(
        "\n".join(["neuron-ls printed no device list that trnlab can read.", *answers])
        + "\nPlease report this, with the file that `trnlab doctor --bundle FILE` writes."
    )


def require_compiler_platform() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UnfitEnvironmentError(
            f"The Neuron compiler runs on x86-64 Linux only, and this is {platform.machine()} {platform.system()}."
        )


def main(argv: list[str]) -> int:
    """Check the host for the arguments of `trnlab device`; returns the exit status."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--compile-only", action="store_true")
    parser.add_argument("--resume")  # the stored options decide what is needed
    parser.add_argument("--backend", default="neuron")
    parser.add_argument("--torch-device")
    options, _ = parser.parse_known_args(argv)
    if options.help or options.resume or (options.backend != "neuron" and options.torch_device != "neuron"):
        return 0
    try:
        if not options.compile_only:
            probe()
        require_compiler_platform()
    except UnfitEnvironmentError as error:
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
