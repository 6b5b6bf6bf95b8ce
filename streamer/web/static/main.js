// Shows the view that the address names, and keeps it up to date.
// A view is an async function that returns {trail, content, refresh?}.

import {fill, go, h, link, name} from "dom";
import {eventView} from "event";
import {segmentView} from "segment";
import {isLive} from "source";
import {streamView} from "stream";
import {streamsView} from "streams";

const REFRESH_MILLISECONDS = 2000;
const [trail, notice, main] = ["#trail", "#notice", "main"].map((s) => document.querySelector(s));
const siteTitle = document.title;
let shown = {};

function chooseView({stream, event, segment}) {
  if (stream == null) return streamsView();
  if (event) return eventView(stream, event);
  return segment ? segmentView(stream, segment) : streamView(stream);
}

async function show() {
  const mine = (shown = {});
  const wanted = Object.fromEntries(new URLSearchParams(location.search));
  main.ariaBusy = "true";
  const view = await chooseView(wanted).catch((error) => ({
    content: h("section.card", h("h1", "Nothing to show"), h("p", error.message)),
  }));
  if (shown !== mine) return;
  mine.refresh = view.refresh;
  const steps = [
    link({}, "Streams"),
    wanted.stream != null && link({stream: wanted.stream}, name(wanted.stream)),
    view.title && h("span", view.title),
  ];
  fill(trail, steps);
  fill(main, view.content);
  fill(notice);
  document.title = [view.title, wanted.stream, siteTitle].filter(Boolean).join(" · ");
  main.ariaBusy = "false";
  scrollTo(0, 0);
}

async function keepFresh() {
  try {
    if (!document.hidden && shown.refresh) {
      await shown.refresh();
      fill(notice);
    }
  } catch (error) {
    fill(notice, `${error.message} What you see may be out of date.`);
  }
  setTimeout(keepFresh, REFRESH_MILLISECONDS);
}

addEventListener("click", (click) => {
  const anchor = click.target.closest("a.view");
  if (!anchor || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
  click.preventDefault();
  go(Object.fromEntries(new URLSearchParams(anchor.getAttribute("href"))));
});
addEventListener("unhandledrejection", ({reason}) => fill(notice, reason.message));
addEventListener("popstate", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
show();
if (isLive) setTimeout(keepFresh, REFRESH_MILLISECONDS);
