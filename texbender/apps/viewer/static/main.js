// Each panel sends actions, and draws itself from the state that the server answers with.

import { alignmentPanel } from "./alignment.js";
import { comparePage } from "./compare.js";
import { showStatus } from "./controls.js";
import { byId, tabs } from "./dom.js";
import { inputsPanel } from "./inputs.js";
import { meshPanel } from "./mesh.js";
import { resultPanel } from "./result.js";
import { runsPage } from "./runs.js";
import * as server from "./server.js";

await server.connect();
document.querySelector("[aria-controls=runs-page]").hidden = !server.facts.hasRuns;

const listRuns = runsPage();
tabs(byId("pages"), (page) => (page === "runs-page" ? listRuns() : server.redraw()));
if (!byId("runs-page").hidden) listRuns();
const chooseStep = tabs(byId("steps-tabs"), server.redraw);

// On a phone the result lies below the inputs, so a button points to it until it has been seen. Once the user is down
// there the status is out of sight, so what goes on or goes wrong is repeated.
const pointer = byId("to-result");
let isWorkInSight = false;
let isResultUnseen = false;
pointer.onclick = () => {
  chooseStep("result");
  byId("work").scrollIntoView();
};
new IntersectionObserver(
  (entries) => {
    isWorkInSight = entries.at(-1).isIntersecting;
    server.redraw();
  },
  { rootMargin: "0px 0px -35%" },
).observe(byId("work"));

server.onChange((state) => {
  document.querySelector("main").inert = false;
  const [number, step] = state.focus;
  if (sessionStorage.getItem("focus") !== String(state.focus)) {
    sessionStorage.setItem("focus", state.focus);
    isResultUnseen = number > 0 && step === "result";
    chooseStep(step);
  }
  isResultUnseen &&= !isWorkInSight;
  pointer.hidden = !isResultUnseen || !state.outcomes.main;
  const failures = state.notice.filter(({ style }) => style === "failure");
  showStatus(byId("near-status"), byId("cancel"), state, failures);
  byId("near-status").hidden = !isWorkInSight || !(state.activity || server.uploading || failures.length);
});
const inputs = inputsPanel();
for (const show of [inputs.show, meshPanel(), alignmentPanel(), resultPanel(), comparePage(inputs.settings)]) {
  server.onChange(show);
}
server.poll();
