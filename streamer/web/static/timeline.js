// Score and volume on one time axis, with segments shaded and events marked.

import {card, chartBox, fill, h, queryString} from "dom";
import * as format from "format";
import {get} from "source";

const MARGINS = {marginLeft: 44, marginRight: 18};
const SYMBOLS = {change: "triangle", reverted: "circle", volume: "diamond"};
const eventColor = ({kind}) => `var(--${kind})`;

/** A card with both charts. With `focus`, an event, it marks that one and starts around it. */
export function timeline(stream, focus) {
  const charts = h("div");
  const zoomOut = h("button", {onclick: () => load({})}, "Show all");
  let range = focus ? {start: focus.context_start, end: focus.context_end} : {};

  async function load(wanted = range) {
    range = wanted;
    const data = within(await get(stream, "/timeline", wanted), wanted);
    if (range !== wanted) return;
    zoomOut.hidden = range.start == null && range.end == null;
    fill(charts, data.points.length // drawn at once if it can be, or an update would flicker
      ? chartBox((width) => draw(stream, data, focus, width, load), charts.clientWidth)
      : h("p.quiet", "No scores are kept for this stretch."));
  }

  const legend = h("div.toolbar",
    h("p.legend", h("span.change", "▲ change"), h("span.reverted", "● went back"),
      h("span.volume", "◆ volume"), h("span.quiet", "Shaded bands are segments. Drag to zoom.")),
    zoomOut);
  return {element: card(focus ? "Before and after" : "Score and volume", null, legend, charts), load};
}

// A report holds one timeline for the whole stream, so the range is applied here too.
function within(data, {start, end}) {
  const [low, high] = [start ?? -Infinity, end ?? Infinity].map(position);
  const kept = (value) => position(value) >= low && position(value) <= high;
  const points = data.points.filter((point) => kept(point.period));
  return points.length > 1 ? {...data, points} : data;
}

/** A period as a number: itself, or milliseconds since 1970. No zone means UTC. */
function position(period) {
  if (typeof period !== "string") return period;
  return Date.parse(/T[\d:.]+$/.test(period) ? `${period}Z` : period);
}

function draw(stream, {points, pooled, events, segments}, focus, width, zoom) {
  const last = points.at(-1).period;
  const isTime = typeof last === "string";
  // Ticks are labelled on the stream's own clock, like every period on the page.
  const zoneShift = isTime ? position(last.replace(/(T[\d:.]+).*/, "$1")) - position(last) : 0;
  const at = (period) => position(period) + zoneShift;
  const [low, high] = [at(points[0].period), at(last)];
  const x = {
    type: isTime ? "utc" : "linear",
    domain: [low, high],
    ticks: Math.max(3, width / 110),
    tickFormat: isTime ? undefined : (value) => (Number.isInteger(value) ? String(value) : ""),
  };
  const along = {x: (item) => at(item.period)};
  const unbroken = {...along, z: runsOf(points.map(along.x))};
  const marked = events.filter((event) => at(event.period) >= low && at(event.period) <= high);
  const focused = marked.filter((event) => event.id === focus?.id);
  const bands = bandsOf(segments, at, low, high);
  const backdrop = () => [
    Plot.rect(bands, {x1: "left", x2: "right", fill: "fill"}),
    Plot.ruleX(marked, {...along, stroke: eventColor, strokeOpacity: marked.length > 40 ? 0.15 : 0.4}),
    Plot.ruleX(focused, {...along, stroke: eventColor, strokeWidth: 2}),
  ];
  const hover = (y) => [
    Plot.ruleX(points, Plot.pointerX({...along, strokeOpacity: 0.3})),
    Plot.tip(points, Plot.pointerX({...along, y, title: (point) => describe(point, pooled)})),
  ];
  const height = focus ? 130 : 190;

  const strip = Plot.plot({
    ...MARGINS, width, height: 40, marginTop: 0, marginBottom: 0,
    ariaLabel: "Segments and events", x: {...x, axis: null},
    marks: [
      Plot.rect(bands, {
        x1: "left", x2: "right", insetTop: 20, insetBottom: 1, fill: "fill", stroke: "var(--line)",
        href: ({number}) => queryString({stream, segment: number}), title: ({number}) => `Segment ${number}`,
      }),
      Plot.text(bands, {
        x: ({left, right}) => (left + right) / 2, frameAnchor: "bottom", dy: -5, pointerEvents: "none",
        text: (band) => bandLabel(band, width / (high - low)),
      }),
      Plot.dot(marked, {
        ...along, frameAnchor: "top", dy: 11, fillOpacity: 0.85, r: marked.length > width / 14 ? 3 : 5, fill: eventColor,
        symbol: ({kind}) => SYMBOLS[kind], href: ({id}) => queryString({stream, event: id}),
        title: (event) => `${format.period(event.period)}: ${event.summary}`,
      }),
    ],
  });
  for (const anchor of strip.querySelectorAll("a")) {
    anchor.setAttribute("href", anchor.href.baseVal);
    anchor.classList.add("view");
  }

  const scoreRange = d3.extent([-10, 10, ...points.map((point) => point.score)]);
  const score = Plot.plot({
    ...MARGINS, width, height, marginTop: 26, marginBottom: 8, ariaLabel: "Score", x: {...x, axis: null},
    y: {
      type: "symlog", constant: 10, domain: scoreRange, ticks: decades(scoreRange), tickFormat: format.tick,
      label: "Score in bits: above 0 is evidence of a change", labelArrow: "none", labelOffset: 0,
    },
    marks: [
      backdrop(),
      Plot.ruleY([0], {strokeDasharray: "4 3", strokeOpacity: 0.6}),
      Plot.line(points, {...unbroken, y: "score", stroke: "var(--ink)", strokeWidth: 1.2}),
      hover("score"),
    ],
  });
  const volume = Plot.plot({
    ...MARGINS, width, height: height + 10, marginTop: 24, ariaLabel: "Volume", x,
    y: {...volumeScale(points), ticks: 3, tickFormat: format.tick, labelArrow: "none", labelOffset: 0},
    marks: [
      backdrop(),
      pooled > 1 && Plot.areaY(points, {...unbroken, y1: "low", y2: "high", fill: "var(--accent)", fillOpacity: 0.3}),
      Plot.line(points, {...unbroken, y: "total", stroke: "var(--accent)", strokeWidth: 1.2}),
      hover("total"),
    ].filter(Boolean),
  });
  for (const chart of [score, volume]) {
    allowZoom(chart, (left, right) => {
      const chosen = points.filter((point) => at(point.period) >= left && at(point.period) <= right);
      if (chosen.length > 1) zoom({start: chosen[0].period, end: chosen.at(-1).period});
    });
  }
  return [strip, score, volume];
}

/** Numbers the runs between gaps, since a line across missing periods would pass for data. */
function runsOf(times) {
  const gaps = d3.pairs(times, (earlier, later) => later - earlier);
  const longest = 3.5 * d3.median(gaps); // a weekend in a stream of working days is no gap
  return [0, ...d3.cumsum(gaps, (gap) => gap > longest)];
}

/** The stretches over which one segment was open. A burst cuts the segment that it broke in two. */
function bandsOf(segments, at, low, high) {
  const spans = d3.sort(segments, ({number}) => -number).map(({number, start, until}) =>
    ({number, left: Math.max(low, at(start)), right: Math.min(high, at(until))}));
  const cuts = d3.sort(new Set(spans.flatMap(({left, right}) => (left <= right ? [left, right] : []))));
  return d3.pairs(cuts)
    .map(([left, right]) => ({...spans.find((span) => span.left <= left && right <= span.right), left, right}))
    .filter((band) => band.number)
    .map((band, index) => ({...band, fill: index % 2 ? "var(--band)" : "var(--card)"}));
}

function bandLabel({number, left, right}, pixelsPerUnit) {
  const room = (right - left) * pixelsPerUnit;
  return room > 80 ? `segment ${number}` : room > 9 * String(number).length + 6 ? String(number) : "";
}

function decades([low, high]) {
  const stride = high > 1e5 ? 2 : 1;
  const powers = d3.range(1, 32, stride).map((power) => 10 ** power);
  return [0, ...powers, ...powers.map((power) => -power)].filter((value) => value >= low && value <= high);
}

// A few floods would flatten everything else on a linear scale.
function volumeScale(points) {
  const usual = d3.median(points, (point) => point.total);
  const peak = d3.max(points, (point) => point.high);
  if (usual > 0 && peak > 30 * usual) {
    return {type: "sqrt", domain: [0, peak], label: "Total flow in a period (square-root scale)"};
  }
  return {domain: [0, peak || 1], label: "Total flow in a period"};
}

function describe(point, pooled) {
  const [when, score] = [format.period(point.period), format.amount(point.score)];
  if (pooled === 1) return `${when}\nscore ${score} bits\ntotal ${format.amount(point.total)}`;
  const totals = `${format.amount(point.low)} to ${format.amount(point.high)}`;
  return `about ${pooled} periods from ${when}\nhighest score ${score} bits\ntotal ${totals}`;
}

function allowZoom(chart, onZoom) {
  const {range: [left, right], invert} = chart.scale("x");
  const brush = d3.brushX().touchable(false) // a finger scrolls the page
    .extent([[left, 0], [right, chart.getAttribute("height")]])
    .on("end", ({selection}) => selection && onZoom(...selection.map((pixel) => +invert(pixel))));
  d3.select(chart).append("g").call(brush);
}
