"""`flowshift simulate`: write a made-up stream, and the changes that are in it."""

import argparse
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.progress import progress, say
from flowshift.streamer.simulation.scenarios import CHANGES, PAPER_SETS, SCENARIOS

if TYPE_CHECKING:
    from flowshift.streamer.simulation.stream import Simulation

MAX_PERIODS = 1_000_000
MAX_NODES = 1_000_000
MAX_PAIRS = 10_000_000
MAX_CHANGES = 100
SHAPING = ("periods", "sources", "targets")
PLANNING = ("changes", "kinds", "strength")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    scenarios = {name: scenario.about for name, scenario in SCENARIOS.items()} | PAPER_SETS
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n\n".join(
        "\n".join([title, *(f"  {name:11}{about}" for name, about in listed.items())])
        for title, listed in (("scenarios:", scenarios), ("kinds of change:", CHANGES))
    )
    add = parser.add_argument
    add(
        "scenario",
        nargs="?",
        choices=scenarios,
        default="commuters",
        metavar="SCENARIO",
        help="one of those below (default: commuters)",
    )
    add(
        "-o", "--output", type=Path, metavar="FILE", help=".csv or .parquet (default: CSV, printed)"
    )
    add("--truth", type=Path, metavar="FILE", help="write the changes, for `replay --truth`")
    add("--force", action="store_true", help="replace files that are there")
    add("--seed", type=_between(0, 2**63), default=0, metavar="N", help="(default: 0)")

    add = parser.add_argument_group("all but the paper's data sets").add_argument
    own = "(default: the scenario's)"
    add("--periods", type=_between(1, MAX_PERIODS), metavar="N", help=own)
    add("--sources", type=_between(2, MAX_NODES), metavar="N", help=own)
    add("--targets", type=_between(2, MAX_NODES), metavar="N", help=own)
    add("--changes", type=_between(0, MAX_CHANGES), metavar="N", help="0 is steady (default: 3)")
    add("--kinds", type=_kinds, metavar="KIND,...", help="of change (default: all)")
    add(
        "--strength",
        type=_between(1.05, 100, float),
        metavar="FACTOR",
        help="what a change multiplies or divides its flows by (default: 2)",
    )


def run(arguments: argparse.Namespace) -> int:
    output, truth = arguments.output, arguments.truth
    _check_paths(output, truth, arguments.force)
    simulation = _simulation(arguments)

    from flowshift.core.data.periods import format_period
    from flowshift.streamer.simulation.writing import write_flows, write_truth

    try:
        if truth:
            write_truth(simulation, truth)
        as_parquet = bool(output) and output.suffix.lower() == ".parquet"
        with (
            output.open("wb") if output else nullcontext(sys.stdout.buffer) as file,
            progress("Writing", len(simulation.periods), "periods", bool(output)) as show,
        ):
            write_flows(simulation, file, as_parquet, show)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {error.filename or 'the flows'}: {error.strerror}") from None
    for change in simulation.changes:
        say(f"{format_period(simulation.periods[change.first])}  {change.kind}: {change.what}")
    return 0


def _simulation(arguments: argparse.Namespace) -> "Simulation":
    from flowshift.streamer.simulation.paper_sets import paper_set
    from flowshift.streamer.simulation.traffic import simulate

    shape, plan = (
        {name: value for name in names if (value := getattr(arguments, name)) is not None}
        for names in (SHAPING, PLANNING)
    )
    if arguments.scenario in PAPER_SETS:
        if given := [*shape, *plan]:
            raise UserError(f"--{given[0]} does not apply to the paper's data sets")
        return paper_set(arguments.scenario, arguments.seed)
    scenario = replace(SCENARIOS[arguments.scenario], **shape)
    pairs = scenario.density * scenario.sources * scenario.targets
    if pairs > MAX_PAIRS:
        raise UserError(f"that would be {pairs:,.0f} pairs, and the limit is {MAX_PAIRS:,}")
    try:
        return simulate(scenario, arguments.seed, **plan)
    except ValueError as error:
        raise UserError(f"{error}; ask for fewer --changes, or a larger stream") from None


def _check_paths(output: Path | None, truth: Path | None, force: bool) -> None:
    if output and output.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"cannot write {output}: the name must end in .csv or .parquet")
    if output and truth and output.resolve() == truth.resolve():
        raise UserError("--output and --truth must be two files")
    for path in filter(None, (output, truth)):
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not force:
            raise UserError(f"{path} is there already; --force replaces it")


def _between(least: float, most: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"must be from {least:,} to {most:,}")
        return value

    return number


def _kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    if unknown := [kind for kind in kinds if kind not in CHANGES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(CHANGES)}")
    return kinds
