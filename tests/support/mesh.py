"""A made-up service mesh as Prometheus would hold it, with the true counts beside it.

Pods are replaced and restarted, scrapes fail, Prometheus is down twice, and three incidents are
planted. What a pod counts after its last scrape is in the truth, and in no sample.
"""

from dataclasses import dataclass, field

import numpy as np

START = 1_772_409_600_000  # 2026-03-02, a Monday
TICK = 10_000  # milliseconds
HOUR = 360  # ticks
DAY = 24 * HOUR
_CODES = {"200": 0.98, "503": 0.02}


@dataclass
class Mesh:
    start: int
    series: list = field(default_factory=list)  # (labels, times, values)
    up: list = field(default_factory=list)  # likewise, for each pod
    truth: dict = field(default_factory=dict)  # by pair, the count of each period
    incidents: list = field(default_factory=list)  # (start, end, the node to name)
    restarts: int = 0


def make_mesh(start, days, services=8, replicas=2, calls=3, scrape=30, period=300, seed=0):
    """`scrape` and `period` are in seconds."""
    random, ticks = np.random.default_rng(seed), int(days * DAY)
    mesh, names = Mesh(start), [f"app{number}" for number in range(services)]
    scrape, period = scrape * 1000 // TICK, period * 1000 // TICK
    rhythm = 1 + 0.4 * np.sin(2 * np.pi * np.arange(ticks) / DAY)

    def stretch(share, minutes):
        first = int(share * ticks) // period * period
        return slice(first, first + 6 * minutes)

    stop, surge, leak = stretch(0.62, 30), stretch(0.76, 40), stretch(0.9, 45)
    for span, node in (stop, "app1"), (surge, "app2"), (leak, "app5"):
        mesh.incidents.append((start + span.start * TICK, start + span.stop * TICK, f"shop/{node}"))
    is_up = np.ones(ticks, bool)
    is_up[stretch(0.45, 4)] = is_up[stretch(0.69, 12)] = False

    for number, source in enumerate(names):
        rates = {
            names[(number + step) % services]: random.lognormal(4, 0.7) * rhythm
            for step in range(1, calls + 1)
        }
        for target, rate in rates.items():
            rate[stop] *= source != "app1"
            rate[surge] *= 3 if target == "app2" else 1
        if source == "app5":
            rates["vault"] = np.zeros(ticks)
            rates["vault"][leak] = 150
        pods = 1 + number % replicas
        for pod in range(pods):
            counts = {
                (target, code): random.poisson(rate * share / pods)
                for target, rate in rates.items()
                for code, share in _CODES.items()
            }
            for (target, _), each in counts.items():
                pair = f"shop/{source}", f"shop/{target}"
                mesh.truth[pair] = mesh.truth.get(pair, 0) + each.reshape(-1, period).sum(axis=1)
            _run_pods(mesh, random, source, pod, counts, is_up, scrape)
    return mesh


def _run_pods(mesh, random, source, pod, counts, is_up, scrape):
    """One replica: a pod, then the pod that replaces it, and so on."""
    ticks = len(is_up)
    ends = np.sort(random.integers(1, ticks, random.poisson(ticks / DAY)))
    for life, (born, died) in enumerate(zip([0, *ends], [*ends, ticks], strict=True)):
        resets = np.sort(random.integers(born, died + 1, random.poisson((died - born) / DAY)))
        mesh.restarts += len(resets) + (life > 0)
        at = np.arange(born + random.integers(1, 2 * scrape), died, scrape)
        tried = at = at[is_up[at]]
        for _ in range(random.poisson((died - born) / DAY)):
            first = random.integers(born, died)
            last = first + 6 * random.choice([1, 2, 10, 40])
            # What a process counts between failed scrapes and its end is lost to any reader.
            if not any(first - scrape <= end <= last + scrape for end in [born, died, *resets]):
                at = at[(at < first) | (at > last)]
        zeroed = np.array([born, *resets])[np.searchsorted(resets, at, side="left")]
        times = mesh.start + at * TICK + random.integers(0, 20, len(at))
        target = {"job": "envoy", "instance": f"{source}-{pod}-{life}:15020"}
        labels = {"__name__": "up"} | target
        mesh.up.append((labels, mesh.start + tried * TICK, np.isin(tried, at)))
        for (called, code), each in counts.items():
            total = np.concatenate([[0], each[born:died].cumsum()])
            values = total[at - born] - total[zeroed - born]
            values += 10**7 * (zeroed == 0) * bool(each[:HOUR].any())  # it ran long before
            labels = _istio_labels(source, called, code) | target
            mesh.series.append((labels, times[values > 0], values[values > 0]))


def _istio_labels(source, target, code):
    ends = {"source": source, "destination": target}
    return {
        "__name__": "istio_requests_total",
        "reporter": "source",
        "response_code": code,
        "response_flags": "-",
        "request_protocol": "http",
        "connection_security_policy": "unknown",
        "destination_service": f"{target}.shop.svc.cluster.local",
        "destination_service_name": target,
        "destination_service_namespace": "shop",
    } | {
        f"{end}_{label}": value
        for end, name in ends.items()
        for label, value in {
            "workload": name,
            "workload_namespace": "shop",
            "app": name,
            "version": "v1",
            "canonical_service": name,
            "canonical_revision": "v1",
            "cluster": "Kubernetes",
            "principal": f"spiffe://cluster.local/ns/shop/sa/{name}",
        }.items()
    }


def judge(mesh, rows, events, period=300):
    """How a pulled file's rows, and the events of its replay, stand against the truth."""
    from flowshift.core.data.periods import instant, parse_period

    def moment(name):
        return instant(parse_period(name)) // 1000

    pulled, periods = dict.fromkeys(mesh.truth, 0.0), set()
    for row in rows:
        pulled[row["source"], row["target"]] += float(row["count"])
        periods.add((moment(row["period"]) - mesh.start) // (1000 * period))
    truth = {pair: counts[list(periods)].sum() for pair, counts in mesh.truth.items()}
    alerts = [event for event in events if event["kind"] != "reverted"]

    def during(start, end):
        return [e for e in alerts if start - 1000 * period <= moment(e["period"]) <= end]

    def nodes(event):
        return {n for block in event["blocks"] for n in block["sources"] + block["targets"]}

    true = [event for start, end, _ in mesh.incidents for event in during(start, end)]
    return {
        "total_error": sum(pulled.values()) / np.sum(list(mesh.truth.values())) - 1,
        "left_out": len(next(iter(mesh.truth.values()))) - len(periods),
        # This one is over the periods that were pulled.
        "worst_pair_error": max(abs(pulled[pair] / truth[pair] - 1) for pair in truth),
        "found": sum(any(n in nodes(e) for e in during(*span)) for *span, n in mesh.incidents),
        "false_alerts": [f"{e['period']} {e['summary']}" for e in alerts if e not in true],
    }
