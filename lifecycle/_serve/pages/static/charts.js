// Draws the figure that the server put on each element of the class "chart", and loads the costly panels.
"use strict";

const OPTIONS = { displayModeBar: false, responsive: true, typesetMath: false, showTips: false };
const TOUCH = matchMedia("(pointer: coarse)").matches;
const NARROW = matchMedia("(max-width: 44rem)");
const DARK = matchMedia("screen and (prefers-color-scheme: dark)");
const DATE_LABEL_PX = 80;

// The period lives in the URL, so dragging across a chart opens the page for that period.
function openPeriod(change) {
  const bounds = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (bounds.some((bound) => typeof bound !== "string")) return;
  const [since, until] = bounds.map((bound) => bound.slice(0, 19).replace(" ", "T"));
  if (since === until) return;
  const url = new URL(location);
  url.searchParams.set("since", since);
  url.searchParams.set("until", until);
  location.assign(url);
}

function openLink(click) {
  const href = click.points[0].customdata;
  if (href) location.assign(href);
}

// A figure names the theme's colours as CSS does, which Plotly cannot read.
function themed(json) {
  const theme = getComputedStyle(document.documentElement);
  const colour = (value) => (typeof value === "string" ? /^var\((--\w+)\)$/.exec(value) : null);
  return JSON.parse(json, (_, value) => (colour(value) && theme.getPropertyValue(colour(value)[1])) || value);
}

async function draw(element) {
  delete element.dataset.drawn;
  const { data, layout, narrow } = themed(element.dataset.figure);
  if (narrow && NARROW.matches) {
    Object.assign(layout, narrow.layout);
    data.filter((trace) => trace.type === "bar").forEach((trace) => Object.assign(trace, narrow.bars));
  }
  // Left to itself, Plotly sets dates so close that they collide.
  if (layout.xaxis.type === "date") layout.xaxis.nticks = Math.max(3, Math.floor(element.clientWidth / DATE_LABEL_PX));
  // A finger that drags wants to scroll the page.
  if (TOUCH) layout.dragmode = false;
  element.style.height = `${layout.height}px`;
  await Plotly.newPlot(element, data, layout, OPTIONS);
  element.on("plotly_click", openLink);
  if ("setsPeriod" in element.dataset) element.on("plotly_relayout", openPeriod);
  element.dataset.drawn = "";
}

function drawAll(within) {
  within.querySelectorAll(".chart").forEach(draw);
}

// A costly panel stands in the page as a link. In its place comes the panel of the same id on the linked page.
async function load(panel) {
  const status = panel.querySelector("[role=status]");
  status.textContent = "Working it out…";
  try {
    const answer = await fetch(panel.querySelector("a").href);
    const other = new DOMParser().parseFromString(await answer.text(), "text/html");
    const found = other.getElementById(panel.id);
    if (!found) throw new Error(other.querySelector("[role=alert]")?.textContent ?? `Status ${answer.status}.`);
    panel.replaceWith(found);
    drawAll(found);
  } catch (error) {
    status.textContent = `It could not be loaded. ${error.message}`;
    panel.dataset.later = "failed";
  }
}

const inView = new IntersectionObserver((changes) => {
  for (const { target } of changes.filter((change) => change.isIntersecting)) {
    inView.unobserve(target);
    load(target);
  }
});

drawAll(document);
document.querySelectorAll("[data-later]").forEach((panel) => inView.observe(panel));
for (const media of [NARROW, DARK]) media.addEventListener("change", () => drawAll(document));
