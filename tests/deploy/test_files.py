"""The files in deploy/, each checked by the tool that reads it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from programs import require

from flowshift.streamer.settings import load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"


def check(program, *arguments):
    done = subprocess.run([require(program), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_rules_pass_their_cases():
    cases = Path(__file__).with_name("rules_test.yml")
    check("promtool", "test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/rules.yml").read_text())
    assert set(alerts) == set(re.findall(r"Flowshift\w+", cases.read_text()))


def test_prometheus_and_alertmanager_accept_their_settings():
    check("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    routes = "config", "routes", "test", f"--config.file={DEPLOY}/compose/alertmanager.yml"
    assert check("amtool", *routes, "severity=warning").split()[0] == "oncall"
    assert check("amtool", *routes, "severity=info").split()[0] == "nobody"


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "flowshift.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/flowshift/bin/flowshift", sys.executable))
    assert unit.name not in check("systemd-analyze", "verify", "--man=no", unit)


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("compose", ["Dockerfile", "compose/compose.yaml"]),
        ("kubernetes", ["Dockerfile", "kubernetes/deployment.yaml"]),
        ("compose", ["systemd/flowshift.service"]),
    ],
)
def test_flowshift_accepts_the_settings_and_knows_the_variables(folder, files, monkeypatch):
    text = "".join((DEPLOY / file).read_text() for file in files)
    variables = set(re.findall(r"FLOWSHIFT_\w+", text))
    assert variables
    for variable in variables:
        monkeypatch.setenv(
            variable, "0.0.0.0:8484" if "LISTEN" in variable else "http://" + 16 * "a"
        )
    assert load_settings(DEPLOY / folder / "flowshift.toml").delivery.receivers


def test_all_that_the_image_copies_and_compose_mounts_is_there():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    copies = [line.split()[1:-1] for line in lines if re.match("COPY [^-]", line)]
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for source in (source for sources in copies for source in sources):
        assert (DEPLOY.parent / source).exists()
        assert f"!{source}" in allowed
    compose = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())
    for service in compose["services"].values():
        for source, *_ in (mount.split(":") for mount in service["volumes"]):
            assert source in compose["volumes"] or (DEPLOY / "compose" / source).exists()
