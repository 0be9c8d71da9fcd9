// The Texture page's left side: the files, the options, the buttons, and how things stand.

import { Product, SettingsForm, showStatus } from "./controls.js";
import { byId, made, showEach, showImage } from "./dom.js";
import { onChoice, onFiles } from "./drops.js";
import * as server from "./server.js";

const CURVE = { width: 200, height: 100 }; // the plot's viewBox

function fileItem({ id, name }, canPromote) {
  const button = (sign, label, action) =>
    made("button", { title: label, ariaLabel: label, onclick: () => server.act(action, { upload: id }) }, sign);
  const buttons = canPromote ? [button("↑", `Put ${name} first`, "promote")] : [];
  return made("li", {}, made("span", {}, name), ...buttons, button("✕", `Remove ${name}`, "remove"));
}

function hasFiles(state) {
  return state.meshFiles.length + state.pictures.length > 0;
}

function showSteps(steps) {
  byId("steps").hidden = !steps;
  if (!steps) return;
  const { errors, count, files } = steps;
  const top = Math.max(...errors, Number.EPSILON);
  const points = errors.map((error, step) => [(CURVE.width * step) / (count - 1 || 1), CURVE.height * (1 - error / top)]);
  byId("steps").querySelector("polyline").setAttribute("points", points.join(" "));
  byId("step").textContent = `Error at step ${errors.length} of ${count}: ${(100 * errors.at(-1)).toFixed(1)}%`;
  for (const name of ["guess", "error"]) showImage(byId(name), `${files}${name}-${errors.length - 1}.jpg`);
}

function showCoverage(outcome) {
  const [image, text] = byId("coverage").children;
  byId("coverage").hidden = !outcome?.coverage;
  text.textContent = outcome?.coverage;
  image.hidden = !outcome?.hasNextSide;
  if (!image.hidden) showImage(image, `${outcome.files}next.jpg`);
}

export function inputsPanel() {
  const settings = new SettingsForm(byId("settings"), "main");
  const session = new Product(byId("saved"), "session");

  /** Asks first, if there is work that `action` would put away. */
  function replacing(question, action) {
    return () => (!hasFiles(server.state) || confirm(question)) && server.act(action);
  }

  onFiles(byId("meshes"), (files) => server.add("mesh", files));
  onFiles(byId("pictures"), (files) => server.add("pictures", files));
  onChoice(byId("open"), (files) => server.add("session", files));
  byId("existing").onchange = ({ target }) => server.act("existing", { value: target.value });
  byId("start").onclick = () => settings.isReady() && server.act("texture", { slots: ["main"] });
  byId("cancel").onclick = server.cancel;
  byId("closed-loop").onchange = ({ target }) =>
    server.act("set", { name: "method", value: target.checked ? "feedback" : "auto" });
  byId("save").onclick = () => session.order();
  byId("example").onclick = replacing("Set your files and corrections aside, and load the example?", "example");
  byId("start-over").onclick = () => server.act("start-over");
  byId("go-back").onclick = replacing("Drop the present work, and go back to the earlier one?", "go-back");

  function show(state) {
    showEach(byId("meshes").querySelector("ul"), state.meshFiles, (file) => fileItem(file, false));
    showEach(byId("pictures").querySelector("ul"), state.pictures, (file, place) => fileItem(file, place > 0));
    byId("existing").hidden = !state.mesh?.hasTexture && state.existing === "replace";
    if (!server.unsent) {
      byId("existing").querySelector(`[value=${state.existing}]`).checked = true;
      byId("closed-loop").checked = state.settings.main.method === "feedback";
    }
    byId("settings").hidden = !hasFiles(state);
    byId("start-over").hidden = !hasFiles(state);
    byId("save").hidden = !state.mesh;
    byId("go-back").hidden = !state.earlier;
    byId("go-back").textContent = `Go back to ${state.earlier}`;
    settings.show(state);
    session.show(state);
    showStatus(byId("status"), byId("cancel"), state, state.status);
    showCoverage(state.outcomes.main);
    showSteps(state.steps);
  }

  return { show, settings };
}
