// Draws the figure that the server put on each element of the class "chart".
"use strict";

const OPTIONS = { displayModeBar: false, responsive: true, typesetMath: false, showTips: false };
const TOUCH = matchMedia("(pointer: coarse)").matches;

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

async function draw(element) {
  const { data, layout } = JSON.parse(element.dataset.figure);
  // A finger that drags wants to scroll the page.
  if (TOUCH) layout.dragmode = false;
  await Plotly.newPlot(element, data, layout, OPTIONS);
  element.on("plotly_click", openLink);
  if ("setsPeriod" in element.dataset) element.on("plotly_relayout", openPeriod);
  element.dataset.drawn = "";
}

document.querySelectorAll(".chart").forEach(draw);
