// The Alignment tab. Gradio runs this with `element`, `props`, `watch` and `trigger`, after defining TEMPLATE.
// It shows the JSON in `props.value`, and sends each action with the name of the picture that was on screen.

const ZOOM = 3;
const ANGLES = ["Around", "Up and down", "Roll"];
const COLOURS = { select: "#00c853", add: "#00c853", paint: "#00c853", remove: "#ff1744", rub: "#ff1744" };
const CLICK_MARK = 16; // pixels across

// Gradio redraws the element's own children at each change, but leaves a shadow tree alone.
const root = element.shadowRoot ?? element.attachShadow({ mode: "open" });
root.innerHTML = TEMPLATE;
const part = (id) => root.getElementById(id);
const canvas = part("strokes");

let board = null;
let tool = "select";
let stroke = null; // the points of the drag that is under way

function send(action, details = {}) {
  trigger("input", { action, name: board.name, ...details });
}

function made(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function isBrushing() {
  return tool === "paint" || tool === "rub";
}

function choose(name) {
  tool = name;
  for (const button of root.querySelectorAll("[data-tool]")) {
    button.setAttribute("aria-pressed", button.dataset.tool === tool);
    if (button.dataset.tool === tool) part("hint").firstElementChild.textContent = button.dataset.hint;
  }
  part("sizing").hidden = !isBrushing();
  part("stage").classList.toggle("brushing", isBrushing());
}

// As shares of the picture's width and height.
function placeOf(event) {
  const box = canvas.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

// Marks stay until the outline has caught up with them.
function mark(from, to, pixels) {
  const pen = canvas.getContext("2d");
  pen.strokeStyle = COLOURS[tool];
  pen.lineCap = "round";
  pen.lineWidth = (pixels * canvas.width) / canvas.clientWidth;
  pen.beginPath();
  pen.moveTo(from[0] * canvas.width, from[1] * canvas.height);
  pen.lineTo(to[0] * canvas.width + 0.01, to[1] * canvas.height);
  pen.stroke();
}

function brushSize() {
  return part("size").valueAsNumber;
}

canvas.onclick = (event) => {
  if (isBrushing()) return;
  const at = placeOf(event);
  mark(at, at, CLICK_MARK);
  send(tool, { at });
  if (tool === "select") choose("add");
};
canvas.onpointerdown = (event) => {
  if (!isBrushing() || event.button !== 0) return;
  canvas.setPointerCapture(event.pointerId);
  stroke = [placeOf(event)];
  mark(stroke[0], stroke[0], brushSize());
};
canvas.onpointermove = (event) => {
  const at = placeOf(event);
  const side = `${brushSize()}px`;
  part("ring").hidden = !isBrushing();
  Object.assign(part("ring").style, { left: `${100 * at[0]}%`, top: `${100 * at[1]}%`, width: side, height: side });
  if (!stroke) return;
  mark(stroke.at(-1), at, brushSize());
  stroke.push(at);
};
canvas.onpointerup = canvas.onpointercancel = () => {
  if (stroke && board) send(tool, { points: stroke, radius: brushSize() / 2 / canvas.clientWidth });
  stroke = null;
};
canvas.onpointerleave = () => (part("ring").hidden = true);

for (const button of root.querySelectorAll("[data-tool]")) button.onclick = () => choose(button.dataset.tool);
part("undo").onclick = () => send("undo");
part("refit").onclick = () => send("refit");
part("zoom").onclick = () => {
  const zooms = part("zoom").getAttribute("aria-pressed") === "false";
  const view = part("window");
  part("zoom").setAttribute("aria-pressed", zooms);
  part("stage").style.setProperty("--zoom", zooms ? ZOOM : 1);
  view.scrollLeft = board.middle[0] * view.scrollWidth - view.clientWidth / 2;
  view.scrollTop = board.middle[1] * view.scrollHeight - view.clientHeight / 2;
};
part("overlay").onload = ({ target }) => {
  part("stage").style.setProperty("--aspect", target.naturalWidth / target.naturalHeight);
  if (canvas.width !== target.naturalWidth || canvas.height !== target.naturalHeight) {
    canvas.width = target.naturalWidth;
    canvas.height = target.naturalHeight;
  }
};

// A `change` comes from the mouse, the arrow keys and Enter alike.
const angles = ANGLES.map((name) => {
  const limits = { min: -180, max: 180, value: 0 };
  const slider = made("input", { type: "range", ...limits, ariaLabel: name });
  const box = made("input", { type: "number", ...limits, ariaLabel: `${name}, in degrees` });
  slider.oninput = () => (box.value = slider.value);
  box.oninput = () => (slider.value = box.value || 0);
  slider.onchange = box.onchange = () => send("turn", { angles: angles.map((own) => own.slider.valueAsNumber) });
  part("angles").append(made("div", { className: "row" }, made("span", {}, name), slider, box));
  return { slider, box };
});

function shotButton({ name, verdict, picture }) {
  const button = made("button", {}, made("img", { src: picture, alt: "" }), made("span", {}, `${name}\n${verdict}`));
  button.setAttribute("aria-pressed", name === board.name);
  button.onclick = () => send("show", { name });
  return button;
}

function poseButton(picture, index) {
  const button = made("button", {}, made("img", { src: picture, alt: `Pose ${index + 1}` }));
  button.onclick = () => send("pose", { index });
  return button;
}

function show() {
  const before = board;
  board = JSON.parse(props.value || "null");
  part("empty").hidden = board !== null;
  part("board").hidden = board === null;
  if (board === null) return;
  const isAnother = before?.name !== board.name;
  const differs = (key) => isAnother || JSON.stringify(before[key]) !== JSON.stringify(board[key]);
  if (isAnother) choose("select");
  if (differs("picture")) part("overlay").src = board.picture;
  if (differs("shots")) part("shots").replaceChildren(...board.shots.map(shotButton));
  if (differs("poses")) part("poses").replaceChildren(...board.poses.map(poseButton));
  if (differs("verdict")) part("verdict").innerHTML = board.verdict;
  part("shots").hidden = board.shots.length < 2;
  part("undo").disabled = !board.canUndo && !board.isBehind;
  part("board").setAttribute("aria-busy", board.isBusy);
  for (const button of part("poses").children) button.disabled = board.isBusy;
  if (board.isBehind && !isAnother) return;
  if (!stroke) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
  angles.forEach(({ slider, box }, axis) => {
    const isInUse = slider.matches(":active") || (root.activeElement === box && !differs("angles"));
    if (!isInUse) slider.value = box.value = board.angles[axis];
  });
}

watch("value", show);
show();
