// The Mesh tab: the mesh as it came, on which a click chooses a part.

import { touchUp } from "./controls.js";
import { byId, made, showContent, showEach } from "./dom.js";
import { onChoice } from "./drops.js";
import * as server from "./server.js";
import { Stage } from "./stage.js";

const KINDS = { node: "Node", material: "Material", shell: "Loose piece" };
const CHOSEN = [1, 0.55, 0.1, 0.6]; // sRGB and opacity
const LEFT = [0.1, 0.1, 0.1, 0.6];
const ONLY = [0.1, 0.8, 0.3, 0.4];
const SWATCH = [0.3, 0.5, 1, 0.6];

function tintOf(colour) {
  return [...[1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16) / 255), 0.9];
}

/** What has been chosen for parts, each with its tint in the 3D view and the action that takes it back. */
function choicesIn(state) {
  const listed = (names, text, tint) => names.map((part) => ({ part, text, tint, undo: ["part", { among: null }] }));
  const fills = state.settings.main.fill.map(({ part, colour, swatch }) => ({
    part,
    text: `is filled with ${colour ?? swatch}`,
    tint: colour ? tintOf(colour) : SWATCH,
    undo: ["fill", { colour: null }],
  }));
  return [...listed(state.only, "is textured", ONLY), ...listed(state.exclude, "is left as it is", LEFT), ...fills];
}

function choiceItem({ part, text, tint, undo: [action, details] }) {
  const chip = made("span", { className: "chip" });
  chip.style.background = `rgb(${tint.slice(0, 3).map((level) => 255 * level).join(" ")})`;
  const onclick = () => server.act(action, { part, ...details });
  const undo = made("button", { ariaLabel: `Undo: ${part} ${text}`, onclick }, "✕");
  return made("li", {}, chip, made("span", {}, `${part} ${text}`), undo);
}

/** A node or a material is the likelier meaning of a click, unless it is the whole mesh. */
function likeliest(parts) {
  return parts.find(({ kind, share }) => kind !== "shell" && share < 0.999) ?? parts[0];
}

export function meshPanel() {
  const stage = new Stage(byId("mesh-stage"));
  const painting = touchUp(byId("mesh-touch-up"), stage, "mesh");
  const name = byId("part");
  let files = null;
  let clicked = []; // the parts under the last click

  function choose(part) {
    name.value = part;
    server.redraw();
  }

  function using(use) {
    return (event) => {
      use(name.value, event);
      clicked = [];
      choose("");
    };
  }

  stage.onClick = async (x, y) => {
    clicked = await server.fetchedJson(`${files}parts.json?ray=${encodeURIComponent(stage.ray(x, y))}`);
    choose(likeliest(clicked)?.name ?? "");
  };
  name.oninput = server.redraw;
  for (const among of ["only", "exclude"]) byId(among).onclick = using((part) => server.act("part", { part, among }));
  byId("fill").onclick = using((part) => server.act("fill", { part, colour: byId("colour").value }));
  onChoice(byId("swatch"), using((part, swatch) => server.add("swatch", swatch, { part })));

  function kindButton({ name: part, kind, isChosen }) {
    const label = kind === "shell" ? KINDS.shell : `${KINDS[kind]} ${part}`;
    return made("button", { ariaPressed: isChosen, onclick: () => choose(part) }, label);
  }

  return (state) => {
    painting.show(state);
    showContent(byId("mesh"), state.mesh !== null);
    if (!state.mesh) return stage.show(null);
    if (files !== state.mesh.files) {
      files = state.mesh.files;
      name.value = "";
      clicked = [];
      const showNames = (names) => showEach(byId("part-names"), names, (value) => made("option", { value }));
      server.fetchedJson(`${files}names.json`).then(showNames, () => {}); // the mesh may have gone since
    }
    const choices = choicesIn(state);
    const tinted = name.value ? [...choices, { part: name.value, tint: CHOSEN }] : choices;
    const layers = tinted.map(({ part, tint }) => ({ address: `${files}part.bin?name=${encodeURIComponent(part)}`, tint }));
    stage.show({ sphere: state.mesh.sphere, model: `${files}model.bin`, layers });
    byId("part-actions").disabled = !name.value;
    byId("mesh-touch-up").hidden = !state.mesh.hasTexture;
    const kinds = clicked.map((part) => ({ ...part, isChosen: part.name === name.value }));
    showEach(byId("part-kinds"), kinds, kindButton);
    showEach(byId("part-choices"), choices, choiceItem);
  };
}
