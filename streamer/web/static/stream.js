// One stream: its score and volume over time, its events and its segments.

import {badge, card, facts, fill, h, link, name, pagedList} from "dom";
import * as format from "format";
import {get, isLive} from "source";
import {stateBadge} from "streams";
import {timeline} from "timeline";

const PAGE_SIZE = 15;

export async function streamView(stream) {
  const heading = h("header");
  const history = timeline(stream);
  const list = (path, drawItem, whenEmpty) => pagedList(
    (offset) => get(stream, path, {offset, limit: PAGE_SIZE}),
    PAGE_SIZE,
    ({items}) => (items.length ? h("ul.rows", items.map(drawItem)) : h("p.quiet", whenEmpty)),
  );
  const events = list("/events", (event) => eventRow(stream, event), "No events so far.");
  const segments = list("/segments", (segment) => segmentRow(stream, segment), "None so far.");
  let drawn;

  async function refresh() {
    const status = await get(stream, "");
    fill(heading, describe(status));
    if (drawn === JSON.stringify(status)) return;
    await Promise.all([history.load(), events.load(), segments.load()]);
    drawn = JSON.stringify(status);
  }

  await refresh();
  const content = [
    heading,
    history.element,
    h("div.columns.wide-first",
      card("Events", "Newest first.", events.element),
      card("Segments", "Stretches with one structure. Open one for its communities.", segments.element)),
  ];
  return {content, refresh};
}

function describe(status) {
  return [
    h("h1", name(status.name), " ", stateBadge(status)),
    status.error && h("p.banner.stopped", status.error),
    status.failure?.is_latest && h("p.banner.silent", `${status.failure.summary}.`),
    facts({
      "Last period": status.last_period == null ? null : format.period(status.last_period),
      Arrived: isLive && status.updated_at ? format.ago(status.updated_at) : null,
      "Periods seen": format.amount(status.periods),
      Rhythm: status.season ?? "none found",
      "Model last failed": status.failure && h("span", {title: status.failure.reason},
        isLive ? format.ago(status.failure.at) : format.period(status.failure.period)),
    }),
  ];
}

function eventRow(stream, event) {
  return h("li",
    h("div.when", badge(event.kind), format.period(event.period)),
    link({stream, event: event.id}, event.summary));
}

export function span({start, end, open}) {
  if (open) return `since ${format.period(start)}`;
  return start === end ? format.period(start) : `${format.period(start)} to ${format.period(end)}`;
}

function segmentRow(stream, segment) {
  return h("li",
    link({stream, segment: segment.number}, `Segment ${segment.number}`),
    h("span.quiet", span(segment), segment.open ? ", open" : `, ${format.count(segment.periods, "period")}`));
}
