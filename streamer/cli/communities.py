"""`flowshift communities`: of an edge list, a flow file's segment or a running daemon's."""

import argparse
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from flowshift.core.data.periods import format_period, parse_period
from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.cli.reading import read_aloud
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.progress import say
from flowshift.streamer.files.options import FileOptions, add_file_arguments, file_options
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments, only_stream

if TYPE_CHECKING:
    from flowshift.streamer.communities.dated import Chronicle, Dated
    from flowshift.streamer.communities.from_files import Range
    from flowshift.streamer.communities.query import Query
    from flowshift.streamer.files.flow_history import FlowHistory

_FORMATS = "table", "json", "csv", "gexf", "graphml"
_TABLE_COMMUNITIES, _TABLE_MEMBERS, _TABLE_MOVES = 30, 8, 15
_PREVIOUS = 0  # --compare without a number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files", nargs="*", metavar="FILE", help="an edge list or flow file; else a daemon is asked"
    )
    add_daemon_arguments(parser)
    add(
        "--segment",
        type=_segment,
        metavar="N",
        help="a segment's number, `open` for the latest (default), or `all` for a whole file",
    )
    add(
        "--compare",
        nargs="?",
        const=_PREVIOUS,
        type=_number,
        metavar="M",
        help="show what changed since segment M (default: the one before)",
    )
    add("--against", metavar="FILE", help="show what changed since this other file")
    for flag in ("before", "after"):
        purpose = f"compare two ranges of periods: the one {flag}, which stops before UNTIL"
        add(f"--{flag}", type=_range, metavar="SINCE..UNTIL", help=purpose)
    add("--over-time", action="store_true", help="follow the communities through every segment")
    add_settings_arguments(parser)

    add = parser.add_argument_group("search").add_argument
    add(
        "--kind",
        choices=["auto", "directed", "bipartite", "undirected"],
        default="auto",
        help="auto (default) is directed if senders are also receivers, else bipartite",
    )
    add(
        "--method",
        choices=["default", "idwoa", "dwoa"],
        default="default",
        help="`idwoa` and `dwoa` are from the IDWOA paper, for comparison",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the random choices (default: 0)")
    add("--seconds", type=float, help="CPU time for each search (default: until it converges)")

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=_FORMATS, help="default: the ending of --output, or else table")
    add("--json", dest="format", action="store_const", const="json", help="--format json")
    add("-o", "--output", type=Path, metavar="FILE", help="write to this file")
    add("--all", action="store_true", help="leave nothing out of the table")
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    form = arguments.format or _format_of(arguments.output)
    _check(arguments, form)
    query = _query(arguments, form)
    answer = _from_files(arguments, query) if arguments.files else _from_daemon(arguments, query)
    if form == "table":
        answer = "\n".join(_table(arguments, msgspec.json.decode(answer))).encode()
    answer += b"" if answer.endswith(b"\n") else b"\n"
    if not arguments.output:
        sys.stdout.buffer.write(answer)
        return 0
    try:
        arguments.output.write_bytes(answer)
    except OSError as error:
        raise UserError(f"cannot write {arguments.output}: {error.strerror}") from None
    return 0


def _table(arguments: argparse.Namespace, answer: Any) -> Iterator[str]:
    from flowshift.streamer.communities import tables

    if arguments.over_time:
        return tables.lineage_table(answer)
    return (tables.changes_table if _compares(arguments) else tables.communities_table)(answer)


def _compares(arguments: argparse.Namespace) -> bool:
    return arguments.compare is not None or _sums_two(arguments)


def _sums_two(arguments: argparse.Namespace) -> bool:
    return bool(arguments.against or arguments.before or arguments.after)


def _range(text: str) -> "Range":
    since, dots, until = text.partition("..")
    try:
        if dots:
            return parse_period(since) if since else None, parse_period(until) if until else None
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    raise argparse.ArgumentTypeError(f"a range is like 2024-01..2024-03, not {text!r}")


def _number(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"segments are numbered from 1, so not {text!r}")
    return int(text)


def _segment(text: str) -> int | str:
    return text if text in ("open", "all") else _number(text)


def _format_of(output: Path | None) -> str:
    ending = output.suffix[1:].lower() if output else ""
    return ending if ending in _FORMATS else "table"


def _check(arguments: argparse.Namespace, form: str) -> None:
    output = arguments.output
    if arguments.files and arguments.url:
        raise UserError("give either a FILE or a daemon's --url")
    if sum([arguments.compare is not None, _sums_two(arguments), arguments.over_time]) > 1:
        raise UserError("give one of --compare, --over-time, and --against or two ranges")
    if _sums_two(arguments) and not arguments.files:
        raise UserError("--against, --before and --after need a FILE")
    if not arguments.against and bool(arguments.before) != bool(arguments.after):
        raise UserError("give both --before and --after, or another file with --against")
    if arguments.segment not in (None, "all") and (_sums_two(arguments) or arguments.over_time):
        raise UserError("--segment does not go with --against, ranges or --over-time")
    if (_compares(arguments) or arguments.over_time) and form in ("gexf", "graphml"):
        raise UserError(f"a comparison comes as a table, json or csv, not {form}")
    if arguments.compare is not None and arguments.segment == "all":
        raise UserError("--compare needs one segment, not `all`")
    if arguments.seconds is not None and not 0 < arguments.seconds < math.inf:
        raise UserError("--seconds must be a number above 0")
    if not 0 <= arguments.seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}")
    if output and not output.parent.is_dir():
        raise UserError(f"cannot write {output}: there is no folder {output.parent}")
    read = [Path(name).resolve() for name in (*arguments.files, arguments.against) if name]
    if output and any(map(output.resolve().is_relative_to, read)):
        raise UserError(f"will not write {output} over or among the files that are read")


def _query(arguments: argparse.Namespace, form: str) -> "Query":
    from flowshift.streamer.communities.query import Query

    query = {"kind": arguments.kind, "method": arguments.method, "seed": arguments.seed}
    if form != "table":
        query["format"] = form
    elif not arguments.all:
        members = _TABLE_MOVES if _compares(arguments) else _TABLE_MEMBERS
        query |= {"max_communities": _TABLE_COMMUNITIES, "max_members": members}
    return Query(**query)


def _from_daemon(arguments: argparse.Namespace, query: "Query") -> bytes:
    if arguments.seconds:
        raise UserError("--seconds is for a FILE; a daemon has its `communities.seconds` setting")
    if arguments.segment == "all" or replace(file_options(arguments), stream=None) != FileOptions():
        raise UserError("`--segment all` and the options for reading a file need a FILE")
    client = DaemonClient(arguments.url)
    stream = client.chosen_stream(arguments.stream)
    if arguments.over_time:
        return client.get_stream(stream, "/communities", **query.model_dump()).content
    segment = client.get_stream(stream, f"/segments/{arguments.segment or 'open'}").json()
    path, against = f"/segments/{segment['number']}/communities", None
    spans = [{**segment, "segment": segment["number"]}]
    if arguments.compare is not None:
        path, against = f"{path}/changes", arguments.compare or None
        brief = query.model_dump() | {"format": "json", "max_communities": 0, "max_members": 0}
        sides = client.get_stream(stream, path, against=against, **brief).json()
        spans = [sides["before"]["span"], sides["after"]["span"]]
    for span in spans:
        _introduce(span["segment"], span["start"], span["end"])
    return client.get_stream(stream, path, against=against, **query.model_dump()).content


def _from_files(arguments: argparse.Namespace, query: "Query") -> bytes:
    with ExitStack() as stack:
        histories = []
        for paths in ([[arguments.against]] if arguments.against else []) + [arguments.files]:
            reading = read_aloud(paths, file_options(arguments), need_periods=False)
            histories.append(history := stack.enter_context(reading))
            only_stream(history.streams, len(history.streams))
        subject = _subject(arguments, histories[0], history)

    from flowshift.core.communities.search import compile_kernels
    from flowshift.streamer.common.compiling import announcing
    from flowshift.streamer.communities.answers import Answers
    from flowshift.streamer.communities.network import runs_one_way

    edge_list = subject[-1].graph if isinstance(subject, list) and not history.has_periods else None
    if query.kind == "auto" and edge_list and runs_one_way(edge_list):
        say("Note: no edge is listed both ways; if direction means nothing, use --kind undirected")
    with announcing(say, "the community search"):
        for method in {query.method, "default"}:  # the checks for noise use the default
            compile_kernels(method)
    return Answers(arguments.seconds).export(subject, query)


def _subject(
    arguments: argparse.Namespace, earlier: "FlowHistory", history: "FlowHistory"
) -> "list[Dated] | Chronicle":
    from flowshift.streamer.communities.dated import Dated
    from flowshift.streamer.communities.from_files import range_graph, replayed

    number = arguments.segment if isinstance(arguments.segment, int) else None
    if not history.has_periods and (number or arguments.compare is not None or arguments.over_time):
        raise UserError("the file has no period column, so it has no segments")
    settings = settings_from(arguments).detector

    def summed(source: "FlowHistory", wanted: "Range | None") -> Dated:
        zone = file_options(arguments).timezone
        return range_graph(source, source.streams[0], wanted or (None, None), zone, settings)

    if _sums_two(arguments):
        return [summed(earlier, arguments.before), summed(history, arguments.after)]
    if not history.has_periods or (arguments.segment == "all" and not arguments.over_time):
        return [summed(history, None)]
    with replayed(history, settings, say) as kept:
        if arguments.over_time:
            return kept.chronicle()
        segments = [kept.take(number)]
        if arguments.compare is not None:
            segments.insert(0, kept.before(segments[0], arguments.compare or None))
    for segment in segments:
        _introduce(segment.number, format_period(segment.start), format_period(segment.end))
    return list(map(Dated.of, segments))


def _introduce(number: int, start: object, end: object) -> None:
    say(f"Segment {number}: {start} to {end}")
