"""Sums the parts of the crash test in a folder. It exits with 1 if any found a fault.

python -m benchmarks.crashes.total FOLDER
"""

import argparse
import json
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import Any

Part = dict[str, Any]

_SUMMED = ("kills", "kills not counted", "covered", "CPU seconds", "faults")


def describe(parts: list[Part]) -> str:
    lines = [
        f"{part['database']}, seed {part['seed']}, commit {part['commit']}: "
        f"{sum(part['kills'].values()):,} kills, {sum(part['faults'].values()):,} faults"
        for part in parts
    ]
    lines.append(f"kills in all: {sum(sum(part['kills'].values()) for part in parts):,}")
    for section in _SUMMED:
        sums = Counter[str]()
        for part in parts:
            sums.update(part[section])
        lines += ["", section, *(f"  {name}: {round(value, 1):,}" for name, value in sums.items())]
    lines += ["", "seconds"]
    for name in parts[0]["seconds"]:
        if times := [seconds for part in parts for seconds in part["seconds"][name]]:
            spread = f"median {statistics.median(times):.2f}, most {max(times):.2f}"
            lines.append(f"  {name}: {spread}, of {len(times):,}")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not (parts := [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]):
        parser.error(f"{folder} has no parts. Run benchmarks.crashes with --out {folder} first.")
    print(describe(parts))
    return int(any(any(part["faults"].values()) for part in parts))


if __name__ == "__main__":
    sys.exit(main())
