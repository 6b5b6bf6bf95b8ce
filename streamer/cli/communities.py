"""`flowshift communities`: of an edge list, a flow file's segment or a running daemon's."""

import argparse
import json
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.cli.progress import read_aloud, say
from flowshift.streamer.errors import UserError
from flowshift.streamer.files.options import FileOptions, add_file_arguments, file_options
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments

if TYPE_CHECKING:
    from flowshift.core.flows import Flows
    from flowshift.streamer.communities.query import Query
    from flowshift.streamer.files.history import History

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
        help="`idwoa` and `dwoa` are the searches as published",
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
        from flowshift.streamer.communities.tables import changes_table, communities_table

        table = communities_table if arguments.compare is None else changes_table
        answer = "\n".join(table(json.loads(answer))).encode()
    answer += b"" if answer.endswith(b"\n") else b"\n"
    if not arguments.output:
        sys.stdout.buffer.write(answer)
        return 0
    try:
        arguments.output.write_bytes(answer)
    except OSError as error:
        raise UserError(f"cannot write {arguments.output}: {error.strerror}") from None
    return 0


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
    if arguments.compare is not None and form in ("gexf", "graphml"):
        raise UserError(f"a comparison comes as a table, json or csv, not {form}")
    if arguments.compare is not None and arguments.segment == "all":
        raise UserError("--compare needs one segment, not `all`")
    if arguments.seconds is not None and not 0 < arguments.seconds < math.inf:
        raise UserError("--seconds must be a number above 0")
    if not 0 <= arguments.seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}")
    if output and not output.parent.is_dir():
        raise UserError(f"cannot write {output}: there is no folder {output.parent}")
    if output and any(output.resolve().is_relative_to(Path(p).resolve()) for p in arguments.files):
        raise UserError(f"will not write {output} over or among the files that are read")


def _query(arguments: argparse.Namespace, form: str) -> "Query":
    from flowshift.streamer.communities.query import Query

    query = {"kind": arguments.kind, "method": arguments.method, "seed": arguments.seed}
    if form != "table":
        query["format"] = form
    elif not arguments.all:
        members = _TABLE_MEMBERS if arguments.compare is None else _TABLE_MOVES
        query |= {"max_communities": _TABLE_COMMUNITIES, "max_members": members}
    return Query(**query)


def _from_daemon(arguments: argparse.Namespace, query: "Query") -> bytes:
    if arguments.seconds:
        raise UserError("--seconds is for a FILE; a daemon has its `communities.seconds` setting")
    if arguments.segment == "all" or replace(file_options(arguments), stream=None) != FileOptions():
        raise UserError("`--segment all` and the options for reading a file need a FILE")
    client, stream = DaemonClient(arguments.url), arguments.stream
    if stream is None:
        page = client.get("/api/streams", limit=5).json()
        stream = _only_stream([each["name"] for each in page["items"]], page["total"])
    segment = client.get_stream(stream, f"/segments/{arguments.segment or 'open'}").json()
    path, against = f"/segments/{segment['number']}/communities", None
    if arguments.compare is not None:
        path, against = f"{path}/changes", arguments.compare or segment["previous"]
    if against:
        earlier = client.get_stream(stream, f"/segments/{against}").json()
        _introduce(earlier["number"], earlier["start"], earlier["end"])
    _introduce(segment["number"], segment["start"], segment["end"])
    return client.get_stream(stream, path, against=against, **query.model_dump()).content


def _from_files(arguments: argparse.Namespace, query: "Query") -> bytes:
    with read_aloud(arguments.files, file_options(arguments), need_periods=False) as history:
        _only_stream(history.streams, len(history.streams))
        graphs = _graphs(arguments, history)

    from flowshift.core.communities.search import compile_kernels
    from flowshift.streamer.communities.answers import Answers
    from flowshift.streamer.communities.network import runs_one_way
    from flowshift.streamer.compiling import announcing

    if query.kind == "auto" and not history.has_periods and runs_one_way(graphs[0]):
        say("Note: no edge is listed both ways; if direction means nothing, use --kind undirected")
    with announcing(say, "the community search"):
        compile_kernels(query.method)
    return Answers(arguments.seconds).export(graphs, query)


def _graphs(arguments: argparse.Namespace, history: "History") -> list["Flows"]:
    from flowshift.core.periods import format_period
    from flowshift.streamer.communities.from_files import replayed_segments, total_flows

    number = arguments.segment if isinstance(arguments.segment, int) else None
    compare = arguments.compare is not None
    if not history.has_periods and (number or compare):
        raise UserError("the file has no period column, so it has no segments")
    if not history.has_periods or arguments.segment == "all":
        return [total_flows(flows for _, _, flows in history)]
    settings = settings_from(arguments).detector
    segments = replayed_segments(history, settings, number, arguments.compare, compare, say)
    for segment in segments:
        _introduce(segment.number, format_period(segment.start), format_period(segment.end))
    return [segment.graph for segment in segments]


def _only_stream(first_names: list[str], count: int) -> str:
    if not count:
        raise UserError("the daemon has no streams yet")
    if count > 1:
        examples = ", ".join(f"{name!r:.40}" for name in first_names[:5])
        raise UserError(f"there are {count:,} streams; name one with --stream, such as {examples}")
    return first_names[0]


def _introduce(number: int, start: object, end: object) -> None:
    say(f"Segment {number}: {start} to {end}")
