// A 3D view that can be turned, moved and clicked. Its camera outlasts a change of model, and is in the file's frame.

import { isShown, made } from "./dom.js";
import { Renderer } from "./renderer.js";
import { along, cross, dot, minus, unit } from "./vectors.js";

const HALF_FOV = Math.PI / 12; // across the shorter side
const FIRST_VIEW = { azimuth: 0.6, elevation: 0.3 }; // radians
const CLEARANCE = 1.05; // times the distance at which the mesh's sphere just fills the view
const ZOOM_LIMITS = [0.1, 20]; // times the first distance
const TURN = 0.01; // radians for each pixel of a drag
const WHEEL = 0.0015; // the logarithm of the zoom, for each pixel of scrolling
const CLICK_SLACK = 5; // pixels that a click may move
const KEY_STEPS = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] }; // as a drag
const KEY_ZOOMS = { "+": 0.85, "=": 0.85, "-": 1 / 0.85 };
const MOST_PIXEL_RATIO = 2;
const NO_WEBGL = "This browser has no WebGL 2, so it cannot show the 3D view.";

export class Stage {
  onClick = () => {};
  onMove = () => {};
  onDraw = () => {}; // given a 2D context that lies over the model

  constructor(box, furtherOut = 1) {
    this.box = box;
    this.furtherOut = furtherOut;
    this.canvas = made("canvas");
    this.overlay = made("canvas", { tabIndex: 0 });
    this.message = made("p");
    const reset = made("button", { title: "Reset the view", ariaLabel: "Reset the view" }, "⟲");
    reset.onclick = () => this.reset();
    box.role = "group";
    box.append(this.canvas, this.overlay, this.message, reset);
    this.listen();
    new ResizeObserver(() => this.redraw()).observe(box);
    this.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault()); // so that it is restored
    this.canvas.addEventListener("webglcontextrestored", () => {
      this.renderer = null;
      this.redraw();
    });
  }

  /** Shows a `scene`: {sphere, model, before, split, layers}, with models by their addresses. Or nothing. */
  show(scene) {
    if (JSON.stringify(scene) === JSON.stringify(this.scene)) return;
    this.scene = scene;
    if (scene && JSON.stringify(scene.sphere) !== JSON.stringify(this.sphere)) {
      this.sphere = scene.sphere;
      this.reset();
    }
    if (!scene) this.renderer?.clear();
    this.box.ariaBusy = Boolean(scene);
    this.redraw();
  }

  // The camera, in OpenCV's axes.

  reset() {
    this.orbit = { ...FIRST_VIEW, zoom: 1, target: this.sphere.centre };
    this.moved();
  }

  follow(other) {
    this.orbit = { ...other.orbit };
    this.redraw();
  }

  moved() {
    this.onMove();
    this.redraw();
  }

  /** Its right, down and forward directions. */
  axes() {
    const { azimuth, elevation } = this.orbit;
    const level = Math.cos(elevation);
    const forward = [-Math.sin(azimuth) * level, -Math.sin(elevation), -Math.cos(azimuth) * level];
    const right = [Math.cos(azimuth), 0, -Math.sin(azimuth)];
    return [right, cross(forward, right), forward];
  }

  distance() {
    return (this.orbit.zoom * this.furtherOut * CLEARANCE * this.sphere.radius) / Math.sin(HALF_FOV);
  }

  position() {
    return along(this.orbit.target, this.axes()[2], -this.distance());
  }

  /** In CSS pixels, as are all places on screen. */
  lens() {
    const { clientWidth: width, clientHeight: height } = this.box;
    return { width, height, focal: Math.min(width, height) / 2 / Math.tan(HALF_FOV) };
  }

  onScreen(point) {
    const { width, height, focal } = this.lens();
    const [x, y, z] = this.axes().map((axis) => dot(axis, minus(point, this.position())));
    return z > 0 ? [width / 2 + (focal * x) / z, height / 2 + (focal * y) / z] : [NaN, NaN];
  }

  /** The origin and the direction of the ray through a place on screen, as six numbers. */
  ray(x, y) {
    const { width, height, focal } = this.lens();
    const [right, down, forward] = this.axes();
    const direction = along(along(forward, right, (x - width / 2) / focal), down, (y - height / 2) / focal);
    return [...this.position(), ...unit(direction)];
  }

  /** As a camera file has it. */
  camera() {
    const { width, height, focal } = this.lens();
    return {
      width,
      height,
      K: [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]],
      mesh_to_camera: this.axes().map((axis) => [...axis, -dot(axis, this.position())]),
    };
  }

  // The pointer and the keys.

  turn(dx, dy) {
    this.orbit.azimuth -= TURN * dx;
    this.orbit.elevation = Math.min(Math.max(this.orbit.elevation + TURN * dy, -Math.PI / 2), Math.PI / 2);
    this.moved();
  }

  pan(dx, dy) {
    const [right, down] = this.axes();
    const step = -this.distance() / this.lens().focal;
    this.orbit.target = along(along(this.orbit.target, right, step * dx), down, step * dy);
    this.moved();
  }

  zoomBy(factor) {
    this.orbit.zoom = Math.min(Math.max(this.orbit.zoom * factor, ZOOM_LIMITS[0]), ZOOM_LIMITS[1]);
    this.moved();
  }

  listen() {
    const surface = this.overlay;
    const pointers = new Map();
    let travelled = 0;
    const spread = () => {
      const [a, b] = pointers.values();
      return Math.hypot(a[0] - b[0], a[1] - b[1]) + 1;
    };
    surface.onpointerdown = (event) => {
      surface.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
      travelled = 0;
    };
    surface.onpointermove = (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return;
      const [dx, dy] = [event.clientX - last[0], event.clientY - last[1]];
      const isPinch = pointers.size > 1;
      const before = isPinch && spread();
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
      travelled += Math.hypot(dx, dy);
      if (isPinch) this.zoomBy(before / spread());
      if (isPinch || event.shiftKey || event.buttons > 1) this.pan(dx / pointers.size, dy / pointers.size);
      else this.turn(dx, dy);
    };
    surface.onpointerup = surface.onpointercancel = (event) => pointers.delete(event.pointerId);
    surface.onclick = (event) => travelled < CLICK_SLACK && this.onClick(event.offsetX, event.offsetY);
    surface.oncontextmenu = (event) => event.preventDefault();
    surface.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(WHEEL * event.deltaY));
    };
    surface.onkeydown = (event) => {
      if (event.key in KEY_STEPS) this.turn(...KEY_STEPS[event.key]);
      else if (event.key in KEY_ZOOMS && !event.ctrlKey && !event.metaKey) this.zoomBy(KEY_ZOOMS[event.key]);
      else return;
      event.preventDefault();
    };
  }

  // Drawing, only when something has changed.

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.scene && isShown(this.box)) this.draw();
    });
  }

  draw() {
    const lens = this.lens();
    const ratio = Math.min(devicePixelRatio, MOST_PIXEL_RATIO);
    const [width, height] = [lens.width, lens.height].map((side) => Math.round(ratio * side));
    for (const canvas of [this.canvas, this.overlay]) {
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    }
    this.renderer ??= Renderer.on(this.canvas, () => this.redraw());
    const eye = { ...lens, axes: this.axes(), position: this.position(), distance: this.distance() };
    const { isLoading, failure } = this.renderer?.draw(this.scene, eye) ?? { isLoading: false, failure: NO_WEBGL };
    this.message.textContent = failure ?? (isLoading && !this.renderer.hasDrawn ? "Loading the 3D view…" : "");
    this.box.ariaBusy = isLoading;
    const pen = this.overlay.getContext("2d");
    pen.reset();
    pen.scale(ratio, ratio);
    if (this.scene.before) pen.fillRect(this.scene.split * lens.width, 0, 1, lens.height);
    this.onDraw(pen);
  }
}
