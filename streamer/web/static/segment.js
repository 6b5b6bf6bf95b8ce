// One segment: its communities, and how they differ from those of the segment before.

import {bubbles, communityColor} from "bubbles";
import {card, chartBox, facts, fill, h, link, name, names, side} from "dom";
import * as format from "format";
import {ribbons} from "ribbons";
import {address, get, isLive} from "source";
import {span} from "stream";

// The report packs its answers with the same limits.
const LIMITS = {max_communities: 12, max_members: 40};
const KINDS = {
  directed: "each node is in one community",
  undirected: "each node is in one community",
  bipartite: "senders and receivers are grouped together",
};

export async function segmentView(stream, number) {
  const segment = await get(stream, `/segments/${encodeURIComponent(number)}`);
  const found = h("div", {"aria-busy": "true"}, h("p.quiet", "Searching for communities…"));
  search(stream, segment)
    .then((content) => fill(found, content), (error) => fill(found, h("p.banner.silent", error.message)))
    .then(() => (found.ariaBusy = "false"));
  const {previous, opened_by: change} = segment;
  const content = [
    h("header",
      h("h1", `Segment ${segment.number} `, h("span.quiet", span(segment))),
      facts({
        Periods: segment.open ? "still open" : format.amount(segment.periods),
        Follows: previous && link({stream, segment: previous}, `segment ${previous}`),
        "Opened by": change && link({stream, event: change.id}, change.summary),
      })),
    found,
  ];
  return {title: `segment ${segment.number}`, content};
}

async function search(stream, {number, previous}) {
  const path = `/segments/${number}/communities`;
  let [found, changes] = await Promise.all([
    get(stream, path, LIMITS),
    previous && get(stream, `${path}/changes`, LIMITS).catch((error) => ({error})),
  ]);
  if (changes?.kind && changes.kind !== found.kind) {
    found = await get(stream, path, {...LIMITS, kind: changes.kind}); // so that the numbers agree
  }
  if (!found.communities.length) return h("p.quiet", "Nothing flowed in this segment.");
  const downloads = isLive && h("p.hint", "Download: ", ["csv", "gexf", "graphml"].map((type) => [
    h("a", {href: address(stream, path, {kind: found.kind, format: type}), download: `segment-${number}.${type}`},
      type.toUpperCase()), " "]));
  const members = membersCard(found, downloads);
  const drawing = drawingCard(found, changes?.moved ?? []);
  if (!changes) return h("div.columns", drawing, members);
  return h("div.columns.apart", h("div", drawing, members),
    changes.error ? h("p.banner.silent", changes.error.message) : changesCard(changes, previous, number));
}

function drawingCard(found, moved) {
  const hidden = found.community_count - found.communities.length;
  return card(`${format.count(found.community_count, "community", "communities")}, modularity ${found.modularity.toFixed(2)}`,
    [`Groups that exchange more than their sizes predict; ${KINDS[found.kind]}. `,
      "Within a group, a node's area is its flow, and lines are flow between groups.",
      found.kind === "bipartite" && " Senders are the darker nodes.",
      moved.length > 0 && " Ringed nodes moved.",
      hidden > 0 && ` The ${found.communities.length} largest are shown.`],
    chartBox((width) => bubbles(found, moved, width)));
}

const marker = (id) => h("span.marker", {style: `background: ${communityColor(id)}; color: #111`}, String(id));

function membersCard({communities, total}, downloads) {
  const rows = communities.map(({id, size, members, sent, received}) => {
    const roles = d3.group(members, (member) => member.role);
    const listed = (role, word) => {
      const known = roles.get(role)?.map((member) => member.name);
      return known && side(word, names(known, size > members.length && known.length > 6 ? null : known.length, 6));
    };
    return h("li", marker(id),
      roles.has("node")
        ? h("div", names(members.map((member) => member.name), size, 10))
        : h("div", listed("source", "From"), listed("target", "To")),
      h("div.figures", h("strong", format.percent((sent + received) / 2 / total)),
        h("div.quiet", format.count(size, "node"))));
  });
  return card("Members", "The heaviest first, with each community's share of all flow.", h("ol.blocks", rows), downloads);
}

function changesCard(changes, previous, number) {
  const leaders = (side, ids) => ids.map((id, index) => {
    const community = changes[side].communities.find((other) => other.id === id);
    return [index > 0 && h("strong", " + "), community ? names(community.leaders, community.size, 2) : "a small community"];
  });
  const reshaped = changes.changes.filter(({kind}) => kind !== "kept").map(({kind, before, after}) =>
    h("li", h("span.badge.warming_up", kind),
      h("span", leaders("before", before), before.length > 0 && after.length > 0 && h("strong", " → "), leaders("after", after))));
  const nodes = (key) => changes[`${key}_count`] > 0 && h("li", h("span.badge.warming_up", key),
    h("span", names(changes[key].map((node) => node.name), changes[`${key}_count`], 6)));
  return card(`Against segment ${previous}`, null,
    h("p.lead", name(changes.summary)),
    changes.overlaps.length > 0 && [
      h("p.hint", "Each ribbon carries the nodes that two communities share."),
      chartBox((width) => ribbons(changes, [previous, number], width)),
    ],
    h("ul.rows.changes", reshaped, nodes("moved"), nodes("joined"), nodes("left")));
}
