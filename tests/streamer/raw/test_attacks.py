"""The shipped goflow2 settings, on a small site. benchmarks/netflow_attacks.py has a larger one."""

from pathlib import Path

import msgspec
from netflow import PERIOD, START, Site

from flowshift.core import Detector
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.raw.from_files import read_flows_or_events
from flowshift.streamer.settings import load_settings


def test_each_attack_raises_an_alert_that_names_the_inside_host(tmp_path):
    settings = load_settings(Path(__file__).parents[3] / "config/goflow2.toml")
    site, path = Site(0, days=2, hosts=40, flows=400), tmp_path / "flows.jsonl"
    path.write_bytes(b"\n".join(map(msgspec.json.encode, site.events())))
    alerts = []
    with read_flows_or_events([path], FileOptions(), settings.raw) as history:
        detectors = {name: Detector(settings.detector, stream=name) for name in history.streams}
        for stream, period, flows in history:
            at = (period.timestamp() - START) // PERIOD
            events = detectors[stream].update(period, flows).events
            alerts += [(at, event.summary) for event in events if event.kind != "reverted"]
    for attack in site.attacks:
        assert any(at in attack.periods and attack.is_named_in(text) for at, text in alerts), attack
    assert sum(all(at not in each.periods for each in site.attacks) for at, _ in alerts) <= 2
