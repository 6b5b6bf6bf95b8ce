"""Runs every benchmark in this folder, one after another. Keep the machine otherwise idle.

python benchmarks/run_all.py [NAME ...] [--data FOLDER] [--graphs FOLDER]

A NAME picks the scripts that start with it. Each folder goes to the scripts that take it. Exits
with 1 if any script does, once all have run.
"""

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
EXTRA_OPTIONS = {"daemon_throughput": ["--instances", "2"]}
LIBRARIES = ("flowshift", "numpy", "numba", "scipy", "kafka-python", "ruptures", "river", "igraph")


def hardware() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpus.read_text()) if cpus.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{named[1] if named else platform.machine()}, {cores} cores, {memory:.0f} GiB, "
        f"{platform.system()}; load {os.getloadavg()[0]:.1f} at the start\n"
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    )


def scripts() -> list[Path]:
    """The other files are what the scripts share."""
    others = (path for path in sorted(FOLDER.glob("*.py")) if path.name != Path(__file__).name)
    return [path for path in others if '__name__ == "__main__"' in path.read_text()]


def options_for(script: Path, arguments: argparse.Namespace) -> list[str]:
    options = list(EXTRA_OPTIONS.get(script.stem, []))
    for flag, folder in (("--data", arguments.data), ("--graphs", arguments.graphs)):
        if folder and f'"{flag}"' in script.read_text():
            options += [flag, str(folder)]
    return options


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--data", type=Path, help="recorded streams, as NAME/flows.csv.gz")
    parser.add_argument("--graphs", type=Path, help="published graphs")
    arguments = parser.parse_args()
    for folder in filter(None, (arguments.data, arguments.graphs)):
        if not folder.is_dir():
            parser.error(f"there is no folder {folder}")
    for name in arguments.names:
        if not any(script.name.startswith(name) for script in scripts()):
            parser.error(f"no script starts with {name!r}")
    chosen = [each for each in scripts() if each.name.startswith(tuple(arguments.names) or "")]

    print(hardware())
    failed = []
    for script in chosen:
        options = options_for(script, arguments)
        print(f"\n$ {shlex.join(['python', f'benchmarks/{script.name}', *options])}", flush=True)
        started = time.perf_counter()
        status = subprocess.run([sys.executable, script, *options], check=False).returncode
        print(f"({time.perf_counter() - started:.0f} s, exit status {status})", flush=True)
        if status:
            failed.append(script.name)
    print(f"\n{len(chosen)} run; failed or missed their bar: {', '.join(failed) or 'none'}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
