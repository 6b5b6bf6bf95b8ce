"""How long each view of the page takes, with 5,000 streams and 100,000 periods of history.

    python benchmarks/web_views.py [--streams N] [--periods N]

A time runs from the navigation, in a browser with an empty cache, until every chart is drawn.
The floor beside it is the same page with its scripts and nothing to draw. To keep the set-up short,
one real run of 47 x 47 flows is stored under every name, and repeated to make the long history.
So every stream has an open incident.
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from flowshift.streamer.web.report import Report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from browser import PROGRAMS, chromium
from webbench import fill_store, matrices, run, serving

REPEATS = 3

# Notes the time at which the frame with the finished view has been painted.
WATCH = """
const check = () => {
  if (document.querySelector("main") && !document.querySelector("[aria-busy=true], .chart:empty")) {
    requestAnimationFrame(() => setTimeout(() => (window.drawnAt = performance.now())));
  } else requestAnimationFrame(check);
};
check();
"""


def cpu_seconds(session):
    """Of the browser's processes and of this one, which holds the server."""
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    return {"server": time.process_time(), **{each["id"]: each["cpuTime"] for each in processes}}


def load_seconds(browser, url):
    """The time on the clock, the CPU time, and the number of charts drawn."""
    session = browser.new_browser_cdp_session()
    with closing(browser.new_context(viewport={"width": 1280, "height": 800})) as context:
        page = context.new_page()
        page.add_init_script(WATCH)
        page.wait_for_timeout(500)  # a new window's own start is not the page's doing
        before = cpu_seconds(session)
        page.goto(url)
        drawn_at = page.wait_for_function("() => window.drawnAt", timeout=120_000).json_value()
        cpu = sum(now - before.get(key, 0) for key, now in cpu_seconds(session).items())
        return drawn_at / 1000, cpu, page.locator("main svg").count()


def time_status(url):
    print()
    for flags in (["--help"], [], ["--all"]):
        command = [sys.executable, "-m", "flowshift.streamer", "status", "--url", url, *flags]
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        print(f"{' '.join(['flowshift status', *flags]):24}{time.perf_counter() - started:6.2f} s")


def time_report(path, streams):
    """In CPU time, beside the detection that it reports on."""
    detecting, started = 0.0, time.process_time()
    with Report("benchmark") as report:
        for index in range(streams):
            mark = time.process_time()
            for detector, result in run(f"s{index}", matrices(52, 8, size=47, seed=index)):
                detecting += time.process_time() - mark
                report.add(detector, result)
                mark = time.process_time()
            report.finish(detector)
        report.write(path)
    reporting = time.process_time() - started - detecting
    return f"{reporting:.2f} s beside {detecting:.2f} s of detection, {path.stat().st_size:,} bytes"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, default=5000)
    parser.add_argument("--periods", type=int, default=100_000)
    options = parser.parse_args()
    program = next(filter(None, map(shutil.which, PROGRAMS)), None) or sys.exit("needs chromium")
    with TemporaryDirectory() as folder:
        path, started = Path(folder, "store.sqlite"), time.perf_counter()
        change = fill_store(path, options.streams, options.periods)
        print(f"{options.streams:,} streams, one with {options.periods:,} periods", end=" ")
        print(f"(stored in {time.perf_counter() - started:.0f} s)\n")
        views = {
            "floor: nothing to draw": "?stream=none",
            "overview": "",
            "stream": "?stream=long",
            "change": f"?stream=long&event={change}",
            "segment": "?stream=long&segment=2",
        }
        with serving(path) as url, chromium(program) as browser:
            load_seconds(browser, f"{url}/?stream=none")  # the browser's own start
            print(f"{'view':24}{'first':>8}{'median':>10}{'its CPU':>10}")
            for name, query in views.items():
                loads = [load_seconds(browser, f"{url}/{query}") for _ in range(REPEATS + 1)]
                clock, cpu, charts = zip(*loads, strict=True)
                assert name.startswith("floor") or all(charts), name
                later = f"{median(clock[1:]):8.2f} s{median(cpu[1:]):8.2f} s"
                print(f"{name:24}{clock[0]:6.2f} s{later}")
            print("Only the first segment view searches; the next find the communities cached.")
            time_status(url)
        time_report(Path(folder, "report.html"), 1)  # loads the search's kernels
        for streams in (5, 25):
            print(
                f"report of {streams} streams:", time_report(Path(folder, "report.html"), streams)
            )


if __name__ == "__main__":
    main()
