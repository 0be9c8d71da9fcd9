// The Alignment tab: see and correct how each picture lies over the mesh.

import { cameraMap } from "./cameras.js";
import { byId, isShown, made, showContent, showEach, showImage, showLines } from "./dom.js";
import * as server from "./server.js";

const ZOOM = 3;
const ANGLES = ["Around", "Up and down", "Roll"];
const ADDING = "#00c853";
const REMOVING = "#ff1744";
const CLICK_MARK = 16; // pixels across
const CARRIES = "A correction here carries to the pictures that overlap it.";

const canvas = byId("strokes");
let shot = null; // the one on screen
let details = null; // its middle and its poses, which are fetched when it is shown
let tool = "select";
let stroke = null; // the points of the drag that is under way

function correct(action, more = {}) {
  server.act(action, { shot: shot.name, ...more });
  server.redraw();
}

function showShot(name) {
  sessionStorage.setItem("shot", name);
  server.redraw();
}

// The tools.

function isBrushing() {
  return tool === "paint" || tool === "rub";
}

function choose(name) {
  tool = name;
  for (const button of byId("tools").querySelectorAll("[data-tool]")) {
    button.ariaPressed = button.dataset.tool === tool;
    if (button.dataset.tool === tool) byId("hint").firstElementChild.textContent = button.dataset.hint;
  }
  byId("sizing").hidden = !isBrushing();
  byId("picture").classList.toggle("brushing", isBrushing());
}

function zoom(isOn) {
  const view = byId("window");
  const [x, y] = details?.middle ?? [0.5, 0.5];
  byId("zoom").ariaPressed = isOn;
  byId("picture").style.setProperty("--zoom", isOn ? ZOOM : 1);
  view.scrollLeft = x * view.scrollWidth - view.clientWidth / 2;
  view.scrollTop = y * view.scrollHeight - view.clientHeight / 2;
}

// As shares of the picture's width and height.
function placeOf(event) {
  const box = canvas.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

function putAt(element, [x, y]) {
  Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return element;
}

// Marks stay until the outline has caught up with them.
function mark(from, to, pixels) {
  const pen = canvas.getContext("2d");
  pen.strokeStyle = tool === "remove-part" || tool === "rub" ? REMOVING : ADDING;
  pen.lineCap = "round";
  pen.lineWidth = (pixels * canvas.width) / canvas.clientWidth;
  pen.beginPath();
  pen.moveTo(from[0] * canvas.width, from[1] * canvas.height);
  pen.lineTo(to[0] * canvas.width + 0.01, to[1] * canvas.height);
  pen.stroke();
}

function brushSize() {
  return byId("size").valueAsNumber;
}

function connectPicture() {
  canvas.onclick = (event) => {
    if (isBrushing()) return;
    const at = placeOf(event);
    mark(at, at, CLICK_MARK);
    correct(tool, { points: [at] });
    if (tool === "select") choose("add-part");
  };
  canvas.onpointerdown = (event) => {
    if (!isBrushing() || event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    stroke = [placeOf(event)];
    mark(stroke[0], stroke[0], brushSize());
  };
  canvas.onpointermove = (event) => {
    const at = placeOf(event);
    const ring = putAt(byId("ring"), at);
    ring.hidden = !isBrushing();
    ring.style.width = ring.style.height = `${brushSize()}px`;
    if (!stroke) return;
    mark(stroke.at(-1), at, brushSize());
    stroke.push(at);
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    if (stroke && shot) correct(tool, { points: stroke, radius: brushSize() / 2 / canvas.clientWidth });
    stroke = null;
  };
  canvas.onpointerleave = () => (byId("ring").hidden = true);
  byId("overlay").onload = ({ target }) => {
    byId("picture").classList.remove("loading");
    byId("picture").style.setProperty("--aspect", target.naturalWidth / target.naturalHeight);
    if (canvas.width !== target.naturalWidth || canvas.height !== target.naturalHeight) {
      canvas.width = target.naturalWidth;
      canvas.height = target.naturalHeight;
    }
  };
}

// A `change` comes from the mouse, the arrow keys and Enter alike.
const angles = ANGLES.map((name) => {
  const limits = { min: -180, max: 180, value: 0 };
  const slider = made("input", { type: "range", ...limits, ariaLabel: name });
  const box = made("input", { type: "number", ...limits, ariaLabel: `${name}, in degrees` });
  slider.oninput = () => (box.value = slider.value);
  box.oninput = () => (slider.value = box.value || 0);
  slider.onchange = box.onchange = () => correct("turn", { angles: angles.map((own) => own.slider.valueAsNumber) });
  byId("angles").append(made("div", { className: "row" }, made("span", {}, name), slider, box));
  return { slider, box };
});

// Drawing.

function showStrip(shots) {
  const strip = byId("shots");
  strip.hidden = shots.length < 2;
  const keys = shots.map(({ name, key }) => ({ name, key }));
  showEach(strip, keys, ({ name }) => {
    const picture = made("img", { loading: "lazy", alt: name });
    return made("button", { title: name, onclick: () => showShot(name) }, picture, made("span"));
  });
  shots.forEach((own, place) => {
    const button = strip.children[place];
    const [picture, label] = button.children;
    button.ariaPressed = own === shot;
    label.dataset.verdict = own.verdict;
    label.textContent = own.label + (own.isCorrected ? " ✎" : "");
    if (!picture.complete || !picture.naturalWidth) showImage(picture, `${own.files}thumbnail.jpg`);
  });
}

function scrollToShot() {
  const strip = byId("shots");
  const button = strip.querySelector("[aria-pressed=true]");
  strip.scrollLeft = Math.min(strip.scrollLeft, button.offsetLeft);
  strip.scrollLeft = Math.max(strip.scrollLeft, button.offsetLeft + button.offsetWidth - strip.clientWidth);
}

function showPoses(isBusy) {
  const poses = Array.from({ length: byId("pose-choice").open ? (details?.poses ?? 0) : 0 }, (_, pose) => ({
    address: `${details.files}pose-${pose}.jpg`,
    isInUse: pose === details.inUse,
  }));
  showEach(byId("poses"), poses, ({ address, isInUse }, pose) => {
    const picture = made("img", { src: address, alt: `Pose ${pose + 1}` });
    const onclick = () => correct("pose", { pose });
    return made("button", { ariaPressed: isInUse, onclick }, picture, isInUse ? "In use" : "");
  });
  for (const button of byId("poses").children) button.disabled = isBusy || details.files !== shot.files;
  byId("release").hidden = !shot.isPoseChosen;
}

async function fetchDetails(files) {
  const found = await server.fetchedJson(`${files}details.json`).catch(() => null); // the shot may have changed since
  if (!found || shot?.files !== files) return;
  details = { ...found, files };
  server.redraw();
}

function show(state, showCameras) {
  showContent(byId("alignment"), state.shots.length > 0);
  if (!state.shots.length) shot = null;
  if (!isShown(byId("board"))) return;
  const before = shot;
  const chosen = state.shots.find(({ name }) => name === sessionStorage.getItem("shot"));
  shot = chosen ?? state.shots[0];
  const isAnother = before?.key !== shot.key;
  const isBusy = state.isCorrecting || server.unsent > 0;
  showStrip(state.shots);
  if (isAnother) {
    details = null;
    byId("picture").classList.toggle("loading", byId("overlay").getAttribute("src") !== `${shot.files}overlay.jpg`);
    choose("select");
    zoom(false);
    scrollToShot();
  }
  if (isAnother || before.files !== shot.files) fetchDetails(shot.files);
  showImage(byId("overlay"), `${shot.files}overlay.jpg`);
  showEach(byId("places"), shot.places, ({ label, at }) =>
    putAt(made("div", { className: "place" }, made("span", {}, label)), at),
  );
  const heading = state.shots.length > 1 ? [{ text: `${shot.name}. ${CARRIES}`, style: "faint" }] : [];
  showLines(byId("verdict"), state.isCorrecting ? [{ text: "Fitting the mesh…" }] : [...shot.lines, ...heading]);
  showPoses(isBusy);
  showCameras(state, shot);
  byId("undo").disabled = !shot.canUndo && !state.isBehind;
  byId("board").ariaBusy = isBusy;
  if ((state.isBehind || server.unsent) && !isAnother) return;
  if (!stroke) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
  angles.forEach(({ slider, box }, axis) => {
    const isTyped = document.activeElement === box && before?.files === shot.files;
    if (!slider.matches(":active") && !isTyped) slider.value = box.value = shot.angles[axis];
  });
}

export function alignmentPanel() {
  const showCameras = cameraMap(showShot);
  connectPicture();
  for (const button of byId("tools").querySelectorAll("[data-tool]")) button.onclick = () => choose(button.dataset.tool);
  for (const action of ["undo", "refit", "release"]) byId(action).onclick = () => correct(action);
  byId("zoom").onclick = () => zoom(byId("zoom").ariaPressed !== "true");
  byId("pose-choice").ontoggle = server.redraw;
  return (state) => show(state, showCameras);
}
