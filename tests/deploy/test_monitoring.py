"""The dashboard and the rules, on a real Prometheus that scrapes a real daemon."""

import json
import math
import re
import subprocess
import time
from pathlib import Path

import httpx
import numpy as np
import traffic
from daemons import Site
from programs import require
from receivers import Hook, Server

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/flowshift.json").read_text())
VARIABLES = {"$job": "flowshift", "$stream": ".*", "$__rate_interval": "5m", "$__range": "6h"}
STREAM = 'a "b"\\/=<i>東京'


def filled_in(query):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)


def raw_events():
    first = time.time() - 65 * 60
    for number, matrix in traffic.matrices(STREAM):
        for (row, column), count in np.ndenumerate(matrix):
            event = {"time": first + 60 * number, "source": row, "target": column}
            yield json.dumps(event | {"n": int(count), "site": STREAM}).encode()


def test_every_query_has_data(kafka, name, tmp_path):
    raw = {"topic": f"{name}-raw", "every": "1m", "weight": "n", "stream": "site", "idle": 1}
    options = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
    with (
        Hook() as hook,
        Server(tmp_path, require("prometheus"), *options) as prometheus,
        Site(kafka, name, tmp_path, raw=json.dumps(raw)) as site,
    ):
        receivers = {"ops": {"kind": "webhook", "url": hook.url}}
        daemon = site.start(delivery=json.dumps({"receivers": receivers}))
        targets = [{"targets": [daemon.url.removeprefix("http://")]}]
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus/rules.yml")],
            "scrape_configs": [{"job_name": "flowshift", "static_configs": targets}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        prometheus.start()

        def ask(path, **parameters):
            answer = httpx.get(f"{prometheus.url}/api/v1/{path}", params=parameters, timeout=60)
            assert answer.is_success, answer.text
            return answer.json()["data"]

        def query(text):
            return ask("query", query=text)["result"]

        daemon.ready().wait(lambda: query("flowshift_periods_total == 0"))
        site.send(None, [b"\n".join(raw_events()), b"junk"], topic=raw["topic"])
        for alert in "FlowshiftStreamChanged", "FlowshiftRecordsRejected":
            daemon.wait(lambda: query(f'ALERTS{{alertname="{alert}",alertstate="firing"}}'))  # noqa: B023
        assert query('ALERTS{alertname="FlowshiftStreamChanged"}')[0]["metric"]["stream"] == STREAM

        for panel in DASHBOARD["panels"]:
            for target in panel.get("targets", []):
                series = query(filled_in(target["expr"]))
                assert any(math.isfinite(float(one["value"][1])) for one in series), target
                for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                    assert all(label in one["metric"] for one in series), target
        for variable in DASHBOARD["templating"]["list"]:
            if variable["type"] == "query":
                series, label = re.fullmatch(
                    r"label_values\((.*), (\w+)\)", variable["query"]
                ).groups()
                assert ask(f"label/{label}/values", **{"match[]": filled_in(series)}), variable

        # The rules' own cases make their series up, so only this shows that the names are real.
        rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
        for rule in rules:
            for selector in re.findall(r"[\w:]*flowshift_[\w:]+(?:{.*?})?", rule["query"]):
                assert query(selector), selector

        lint = [require("promtool"), "check", "metrics"]
        done = subprocess.run(lint, input=daemon.get("/metrics").content, capture_output=True)
        assert done.returncode == 0, done.stderr
