"""A scan, a flood and an exfiltration in heavy-tailed NetFlow, under config/goflow2.toml.

Each seed's flows are written as goflow2's JSON, and given to `flowshift replay`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import msgspec

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))
from netflow import PERIOD, START, Site  # noqa: E402


def alerts_of(site):
    """Each with the number of the period that raised it."""
    command = [sys.executable, "-m", "flowshift.streamer", "replay", "--json"]
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        file.writelines(msgspec.json.encode(event) + b"\n" for event in site.events())
        file.flush()
        lines = subprocess.check_output(
            [*command, file.name, "--config", ROOT / "config/goflow2.toml"]
        )
    for event in map(json.loads, lines.splitlines()):
        if event["kind"] != "reverted":
            yield (
                int(datetime.fromisoformat(event["detected_at"]).timestamp() - START) // PERIOD,
                event,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--days", type=float, default=5)
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        site = Site(seed, arguments.days)
        alerts, cells = list(alerts_of(site)), []
        for attack in sorted(site.attacks, key=lambda each: each.kind):
            during = [(at, event) for at, event in alerts if at in attack.periods]
            alerts = [each for each in alerts if each not in during]
            named = [at for at, event in during if attack.is_named_in(event["summary"])]
            found = f"in period {min(named) - attack.periods.start + 1}" if named else "MISSED"
            cells.append(f"{attack.kind} {found} ({len(during)} pages)")
        print(f"seed {seed}: {', '.join(cells)}; {len(alerts)} other pages", flush=True)
        for _, event in alerts:
            print(f"    {event['stream']} {event['severity']}: {event['summary']}")


if __name__ == "__main__":
    main()
