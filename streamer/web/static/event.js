// One event, the view that an alert links to: what moved, where, and who mattered.

import {badge, card, facts, fill, h, link, name, names, side} from "dom";
import * as format from "format";
import {heatMaps} from "heatmap";
import {get} from "source";
import {timeline} from "timeline";

const FIRST_NAMES = 4;

export async function eventView(stream, id) {
  const path = `/events/${encodeURIComponent(id)}`;
  const event = await get(stream, path);
  const outcome = h("div.banners", describeOutcome(event));
  const history = timeline(stream, event);
  await history.load();
  const maps = event.heat_map && heatMaps(event.heat_map);
  const content = [
    h("header",
      h("h1", badge(event.kind), " ", event.summary),
      facts({
        Began: format.period(event.period),
        Detected: format.period(event.detected_at),
        Evidence: event.kind === "change" ? `${format.amount(event.score)} bits` : null,
        [event.kind === "change" ? "Opened" : "In"]:
          link({stream, segment: event.segment}, `segment ${event.segment}: see its communities`),
      }),
      outcome),
    event.blocks.length > 0 &&
      h("div.evidence", blocksCard(event.blocks), maps?.ratio, nodesCard(event.nodes)),
    maps?.amounts,
    history.element,
  ];
  const mayRevert = event.kind !== "reverted" && !event.resolved_by;
  const refresh = async () => fill(outcome, describeOutcome(await get(stream, path)));
  return {title: format.period(event.period), content, refresh: mayRevert ? refresh : null};
}

function describeOutcome(
  {stream, kind, resolves, escalates, resolved_by: reversal, escalated_by: growths, same_time: other},
) {
  const to = (event, text) => link({stream, event}, text);
  return [
    resolves && h("p.banner.reverted", "This ends ", to(resolves, "an earlier alert"), "."),
    escalates && h(`p.banner.${kind}`, "This incident has grown since ", to(escalates, "its first alert"), "."),
    growths.map(({id, kind, period, summary}) =>
      h(`p.banner.${kind}`, "It grew at ", h("span.number", format.period(period)), ": ", to(id, summary))),
    reversal && h("p.banner.reverted", "This is over: the flows ", to(reversal.id, "went back"), " at ",
      h("span.number", format.period(reversal.period)), "."),
    other && h(`p.banner.${other.kind}`, "At the same time: ", to(other.id, other.summary)),
  ];
}

const shiftLabel = (flow) => h(`strong.shift.${format.direction(flow)}`, format.shift(flow));

function blocksCard(blocks) {
  const items = blocks.map((block, index) => h("li",
    h("span.marker", String(index + 1)),
    h("div",
      side("From", names(block.sources, block.source_count, FIRST_NAMES)),
      side("To", names(block.targets, block.target_count, FIRST_NAMES))),
    h("div.figures", shiftLabel(block),
      h("div.quiet", `${format.amount(block.expected)} → ${format.amount(block.observed)}`))));
  return card("What moved", "Expected → observed flow in a period. The most important block is first.",
    h("ol.blocks", items));
}

function nodesCard(nodes) {
  if (!nodes.length) return null;
  const largest = d3.max(nodes, (node) => node.share) || 1;
  const rows = nodes.map((node) => h("tr",
    h("td", name(node.name), " ", h("span.quiet", node.side === "source" ? "sending" : "receiving")),
    h("td.number", `${format.amount(node.expected)} → ${format.amount(node.observed)}`),
    h("td.number", shiftLabel(node)),
    h("td.share", h(`span.bar.${format.direction(node)}`, {style: `width: ${55 * node.share / largest}%`}),
      format.percent(node.share))));
  const headings = h("tr", h("th", "Node"), h("th.number", "Flow"), h("th"), h("th", "Evidence"));
  return card("Nodes that mattered", "Their flows inside those blocks, and their share of the evidence.",
    h("table.nodes", h("thead", headings), h("tbody", rows)));
}
