// Builds elements. Strings always become text nodes, so no name is ever read as markup.

/** `h("p.note", {title: "x"}, "text", child)`. Children may be nested lists, or empty values. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null) element.setAttribute(key, value);
  }
  return fill(element, content);
}

export function fill(element, ...content) {
  element.replaceChildren(...content.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function queryString(parameters) {
  return `?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null))}`;
}

export const link = (view, ...content) => h("a.view", {href: queryString(view)}, content);

export function go(view) {
  history.pushState(null, "", queryString(view));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** A name, fenced off so that right-to-left text cannot reorder its neighbours. */
export const name = (text) => h("bdi", text);

/** "a, b and 12 more". Where more names are known, a click shows them. `total` may be null. */
export function names(known, total, limit) {
  const element = h("span");
  function show(count) {
    const more = total == null ? "others" : total > count && `${(total - count).toLocaleString("en")} more`;
    const unfold = count < known.length && h("button.inline", {onclick: () => show(known.length)}, more);
    return fill(element,
      known.slice(0, count).map((text, index) => [index > 0 && ", ", name(text)]),
      more && h("span.quiet", " and ", unfold || more));
  }
  return show(known.length === limit + 1 ? known.length : Math.min(limit, known.length));
}

/** One side of a block: "From  a, b and 12 more". */
export const side = (word, ...content) => h("div.side", h("span.quiet", word), content);

const BADGES = {
  change: "Change", reverted: "Went back", volume: "Volume",
  warming_up: "Warming up", steady: "Steady", changed: "Changed", silent: "Silent",
  stopped: "Stopped",
};

export const badge = (kind, suffix = "") => h(`span.badge.${kind}`, BADGES[kind] + suffix);

export const card = (title, hint, ...content) =>
  h("section.card", h("h2", title), hint && h("p.hint", hint), content);

export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value != null);
  return h("dl.facts", known.map(([term, value]) => h("div", h("dt", term), h("dd", value))));
}

/** A list that `fetchPage(offset)` supplies a page at a time. Call `load` to fill or refresh it. */
export function pagedList(fetchPage, size, drawPage) {
  const element = h("div");
  let offset = 0;
  let shown;
  let latest = 0;
  async function load(wanted = offset) {
    const request = ++latest;
    offset = wanted;
    const page = await fetchPage(wanted);
    if (request !== latest) return;
    if (!page.items.length && wanted > 0) return load(0);
    // Redrawing drops the reader's selection, so it waits for news, or for "a minute ago" to age.
    const version = JSON.stringify([page, new Date().getMinutes()]);
    if (shown === version) return;
    shown = version;
    const turn = (text, to, allowed) =>
      h("button", {disabled: allowed ? null : "", onclick: () => load(to)}, text);
    fill(element, drawPage(page), page.total > size && h("nav.pager",
      turn("Previous", offset - size, offset > 0),
      `${offset + 1} to ${offset + page.items.length} of ${page.total.toLocaleString("en")}`,
      turn("Next", offset + size, offset + size < page.total)));
  }
  return {element, load};
}

/** A box that holds `draw(width)`, and draws it again when its width changes. */
export function chartBox(draw, width = 0) {
  const box = h("div.chart", width > 0 && draw(width));
  new ResizeObserver(() => {
    if (!box.clientWidth || box.clientWidth === width) return;
    width = box.clientWidth;
    requestAnimationFrame(() => fill(box, draw(width)));
  }).observe(box);
  return box;
}

export const themeColor = (variable) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${variable}`).trim();
