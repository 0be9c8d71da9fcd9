// The cameras round the mesh, in the colours of their verdicts, and dots on what none of them sees.

import { byId } from "./dom.js";
import { Stage } from "./stage.js";
import { along, dot, minus, unit } from "./vectors.js";

const RING = 1.45; // mesh radii, at which all cameras are drawn, since some stand very far off
const DEPTH = 0.24; // mesh radii, of a camera's pyramid
const HALF_WIDTH = 0.1;
const FURTHER_OUT = 1.65; // times the usual distance, to take in the ring
const REACH = 24; // pixels from a camera, within which a click chooses it
const UNSEEN = [1, 0, 0.78, 1];
const COLOURS = { sure: "--sure", check: "--check", "not used": "--not-used" };
const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];

/** A camera's apex, and the four corners of its base. */
function pyramid({ position, rotation: [right, down, forward] }, { centre, radius }) {
  const apex = along(centre, unit(minus(position, centre)), RING * radius);
  const base = along(apex, forward, DEPTH * radius);
  const side = HALF_WIDTH * radius;
  return [apex, ...CORNERS.map(([x, y]) => along(along(base, right, x * side), down, y * side))];
}

export function cameraMap(onChoice) {
  const stage = new Stage(byId("cameras-stage"), FURTHER_OUT);
  let drawn = []; // each camera's name and place on screen

  function draw(pen, shots, chosen, sphere) {
    const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
    const forward = stage.axes()[2];
    drawn = [];
    for (const shot of shots) {
      const isChosen = shot.name === chosen;
      const [apex, ...base] = pyramid(shot, sphere).map((point) => stage.onScreen(point));
      const isBehind = dot(minus(shot.position, sphere.centre), forward) > 0;
      pen.globalAlpha = isBehind && !isChosen ? 0.45 : 1;
      pen.strokeStyle = colour(COLOURS[shot.verdict]);
      pen.fillStyle = colour("--accent");
      pen.lineWidth = isChosen ? 2 : 1.2;
      pen.beginPath();
      for (const corner of [...base, base[0]]) pen.lineTo(...corner);
      if (isChosen) pen.fill();
      for (const corner of base) {
        pen.moveTo(...apex);
        pen.lineTo(...corner);
      }
      pen.stroke();
      drawn.push({ name: shot.name, at: apex });
    }
  }

  stage.onClick = (x, y) => {
    const distance = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
    const [nearest] = drawn.filter((own) => distance(own) < REACH).sort((a, b) => distance(a) - distance(b));
    if (nearest) onChoice(nearest.name);
  };

  return ({ shots, mesh, unseen }, chosen) => {
    byId("cameras").hidden = shots.length < 2;
    const { sphere } = mesh;
    const placed = shots.filter(({ verdict }) => verdict !== "not used"); // the others have no true place
    stage.onDraw = (pen) => draw(pen, placed, chosen.name, sphere);
    const layers = unseen ? [{ address: unseen, tint: UNSEEN }] : [];
    const marks = [chosen.name, placed.map(({ files }) => files)];
    stage.show({ sphere, model: `${mesh.files}model.bin`, layers, marks });
  };
}
