// The Runs page: the data sets and evaluations in the server's folder of runs.

import { byId, made } from "./dom.js";
import { fetchedJson } from "./server.js";

const addressOf = (what, query) => `api/runs/${what}?${new URLSearchParams(query)}`;
const newest = new Map(); // the last request for each box, so that a slow answer cannot replace a later one

/** Empties `box`, and fills it with what `draw` makes of the answer at `address`, or with why there is none. */
async function fill(box, address, draw) {
  const request = Symbol();
  newest.set(box, request);
  box.replaceChildren();
  try {
    const answer = await fetchedJson(address);
    if (newest.get(box) === request) box.append(...draw(answer));
  } catch (error) {
    if (newest.get(box) === request) box.append(made("p", { className: "failure" }, error.message));
  }
}

function showViews() {
  fill(byId("views"), addressOf("views", { name: byId("run").value, asset: byId("asset").value }), (views) =>
    views.length
      ? views.map((src, number) => made("img", { src, alt: `View ${number + 1}` }))
      : [made("p", {}, "No views of this asset have been rendered.")],
  );
}

function table(rows) {
  const cells = rows.map((row) => made("tr", {}, ...row.map((cell) => made("td", {}, cell))));
  return made("div", { className: "wide", tabIndex: 0 }, made("table", {}, ...cells));
}

function clearAssets() {
  newest.delete(byId("views"));
  byId("views").replaceChildren();
  byId("assets").hidden = true;
}

function showRun() {
  const name = byId("run").value;
  clearAssets();
  fill(byId("report"), addressOf("run", { name }), (run) => {
    if (run.isReport) return [made("iframe", { sandbox: "", title: "Report", src: addressOf("report", { name }) })];
    byId("asset").replaceChildren(...run.assets.map((label, number) => new Option(label, number)));
    byId("assets").hidden = !run.assets.length;
    if (run.assets.length) showViews();
    return [made("p", {}, run.summary), ...(run.failures.length ? [table(run.failures)] : [])];
  });
}

/** Returns a function that lists the runs anew. */
export function runsPage() {
  byId("run").onchange = showRun;
  byId("asset").onchange = showViews;
  return () => {
    clearAssets();
    fill(byId("report"), addressOf("names", {}), (names) => {
      const chosen = byId("run").value;
      byId("run").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
      if (!names.length) return [made("p", {}, "The folder has no data set or evaluation yet.")];
      showRun();
      return [];
    });
  };
}
