// Where the views get their data: the daemon's API, or the same answers packed into a report.

import {queryString} from "dom";

const packed = document.getElementById("answers");
const answers = packed && new Map(JSON.parse(packed.textContent));

export const isLive = !answers;

/** The stream goes in the query, where no browser or proxy tidies away a slash or a dot. */
export function address(stream, path, parameters = {}) {
  if (stream == null) return `api/streams${queryString(parameters)}`;
  return `api/streams/-${path}${queryString({name: stream, ...parameters})}`;
}

/** What the API has at `path` under a stream, or the list of streams when `stream` is null. */
export const get = isLive ? fromDaemon : fromReport;

async function fromDaemon(stream, path, parameters) {
  const response = await fetch(address(stream, path, parameters), {redirect: "manual"})
    .catch(() => Promise.reject(new Error("The daemon does not answer.")));
  if (response.type === "opaqueredirect" || response.status === 401) {
    // Another instance owns the stream, or the token has changed. A reload leads to either.
    if (performance.now() > 1000) location.reload();
    else setTimeout(() => location.reload(), 1000);
    return new Promise(() => {});
  }
  if (response.ok) return response.json();
  const {detail} = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The request failed (${response.status}).`);
}

async function fromReport(stream, path, {offset = 0, limit, search = "", state} = {}) {
  const encoded = answers.get(stream == null ? "" : `${path} ${stream}`);
  if (!encoded) throw new Error("This report holds nothing at that address.");
  const bytes = Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const answer = await new Response(text).json();
  if (answer.detail) throw new Error(answer.detail);
  if (!limit) return answer;
  const items = answer.items.filter((item) =>
    (!state || item.state === state) &&
    (!search || item.name.toLowerCase().includes(search.toLowerCase())));
  return {...answer, offset, total: items.length, items: items.slice(offset, offset + limit)};
}
