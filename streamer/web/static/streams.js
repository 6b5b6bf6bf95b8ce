// The overview: every stream, the ones that need attention first.

import {badge, fill, h, link, name, pagedList} from "dom";
import * as format from "format";
import {get, isLive} from "source";

const PAGE_SIZE = 50;

export async function streamsView() {
  const filter = {search: "", state: null};
  const states = h("div.states");
  const list = pagedList(
    (offset) => get(null, "", {...filter, offset, limit: PAGE_SIZE}),
    PAGE_SIZE,
    (page) => {
      fill(states, Object.entries(page.states).map(([state, total]) => stateButton(state, total)));
      return [
        page.unreachable.map((address) =>
          h("p.banner.silent", `The instance at ${address} does not answer. Its streams are missing here.`)),
        page.items.length ? streamTable(page.items) : h("p.quiet",
          filter.search || filter.state ? "No stream matches." : "No stream has sent a period yet."),
      ];
    },
  );

  function stateButton(state, total) {
    if (!total && filter.state !== state) return null;
    function onclick() {
      filter.state = filter.state === state ? null : state;
      for (const button of states.children) {
        button.ariaPressed = button.value === filter.state;
      }
      list.load(0);
    }
    const attributes = {value: state, "aria-pressed": filter.state === state, onclick};
    return h("button", attributes, badge(state, ` ${total.toLocaleString("en")}`));
  }

  function oninput({target}) {
    filter.search = target.value;
    list.load(0);
  }

  await list.load();
  const search = h("input", {type: "search", placeholder: "Find a stream", "aria-label": "Find a stream", oninput});
  return {
    content: [h("h1", "Streams"), h("section.card", h("div.toolbar", states, search), list.element)],
    refresh: list.load,
  };
}

export const stateBadge = ({state, warm_up}) =>
  badge(state, state === "warming_up" ? ` ${Math.floor(100 * warm_up)}%` : "");

function streamTable(streams) {
  const headings = ["Stream", "State", "Recent scores", "Last period", "Latest event"];
  return h("table.streams",
    h("thead", h("tr", headings.map((text) => h("th", text)))),
    h("tbody", streams.map((stream) => h("tr",
      h("td", link({stream: stream.name}, name(stream.name))),
      h("td", stateBadge(stream)),
      h("td", sparkline(stream.recent_scores)),
      h("td", stream.last_period != null && format.period(stream.last_period),
        isLive && stream.updated_at && h("div.quiet", `came ${format.ago(stream.updated_at)}`)),
      h("td", stream.error ?? latestEvent(stream))))));
}

function latestEvent({name: stream, last_event: event, failure}) {
  if (failure?.is_latest) return failure.summary;
  if (!event) return h("span.quiet", "No events");
  return [link({stream, event: event.id}, event.summary), h("div.quiet", format.period(event.period))];
}

// Drawn with d3 alone: a page holds fifty of them, and needs no axes.
function sparkline(scores) {
  const [width, height] = [140, 30];
  const x = d3.scaleLinear([0, Math.max(1, scores.length - 1)], [2, width - 2]);
  const y = d3.scaleSymlog(d3.extent([...scores, -10, 10]), [height - 3, 3]).constant(10);
  const svg = d3.create("svg").attr("width", width).attr("height", height).attr("role", "img")
    .attr("class", "sparkline").attr("aria-label", `Latest score ${format.amount(scores.at(-1))} bits`);
  svg.append("path").attr("class", "zero").attr("d", `M0,${y(0)}H${width}`);
  svg.append("path").attr("d", d3.line((_, index) => x(index), y).defined((score) => score != null)(scores));
  svg.selectAll("circle").data(d3.range(scores.length).filter((index) => scores[index] > 0))
    .join("circle").attr("cx", x).attr("cy", (index) => y(scores[index])).attr("r", 2);
  return svg.node();
}
