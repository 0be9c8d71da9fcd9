// What several panels share: settings, the status, products, touch-ups and a result's extra files.

import { copyOf, made, showEach, showLines } from "./dom.js";
import { onFiles } from "./drops.js";
import * as server from "./server.js";

const RULES = {
  metallic: "Metalness must be from 0 to 1, or empty to have it estimated.",
  roughness: "Roughness must be from 0 to 1, or empty to have it estimated.",
  seed: "Seed must be a whole number, 0 or more.",
};

/** The controls in `form` for the settings of one `slot`. A wrong value stays in its box, and is never sent. */
export class SettingsForm {
  constructor(form, slot) {
    this.form = form;
    this.slot = slot;
    form.elements.method.append(copyOf("methods"));
    form.onsubmit = (event) => event.preventDefault();
    form.onchange = ({ target }) => {
      if (this.check(target)) server.act("set", { slot, name: target.name, value: valueOf(target) });
    };
  }

  check(control) {
    const isValid = control.checkValidity();
    const field = control.closest(".field");
    control.setAttribute("aria-invalid", !isValid);
    field.parentElement.querySelector(`.failure.${control.name}`)?.remove();
    if (!isValid) field.parentElement.append(made("p", { className: `failure ${control.name}` }, RULES[control.name]));
    return isValid;
  }

  /** Whether all values are right. If not, the first wrong one is brought forward. */
  isReady() {
    const wrong = this.form.hidden ? null : [...this.form.elements].find((control) => !this.check(control));
    if (!wrong) return true;
    wrong.closest("details")?.setAttribute("open", "");
    wrong.focus();
    server.refuse(RULES[wrong.name]);
    return false;
  }

  show(state) {
    if (server.unsent) return;
    for (const control of this.form.elements) {
      const isTyped = control.type === "number" && control === document.activeElement;
      if (isTyped || control.getAttribute("aria-invalid") === "true") continue;
      const value = String(state.settings[this.slot][control.name] ?? "");
      // An opened session may have a size that is not listed.
      if (control.options && ![...control.options].some((own) => own.value === value)) control.add(new Option(value));
      control.value = value;
    }
  }
}

function valueOf(control) {
  if (control.type !== "number") return control.value;
  return control.value === "" ? null : control.valueAsNumber;
}

/** Shows what is going on and some `lines` in `box`, and whether there is anything to `cancel`. */
export function showStatus(box, cancel, state, lines) {
  const activity = server.uploading ?? state.activity;
  box.querySelector(".activity").hidden = !activity;
  const label = box.querySelector(".activity span");
  if (activity && label.textContent !== activity.text) label.textContent = activity.text;
  box.querySelector("progress").value = activity?.fraction ?? 0;
  showLines(box.querySelector(".lines"), lines);
  cancel.disabled = !state.canCancel && !server.uploading;
}

export function save(address, name) {
  made("a", { href: address, download: name }).click();
}

/** A file that the server makes on request. It downloads once, and `box` keeps a link to it, which outlasts a reload. */
export class Product {
  constructor(box, kind, isOwn = () => true) {
    Object.assign(this, { box, kind, isOwn, isAwaited: false });
  }

  order(details = {}) {
    this.isAwaited = true;
    server.act("make", { order: { kind: this.kind, ...details } });
    server.redraw();
  }

  show(state) {
    const newest = state.products[this.kind];
    const product = newest && this.isOwn(newest.order) ? newest : null;
    if (this.isAwaited && !server.unsent && !state.making.includes(this.kind)) {
      this.isAwaited = false;
      if (product) save(product.address, product.name);
      else server.refuse(state.notice.find((line) => line.style === "failure")?.text ?? "");
    }
    const lines = product ? [product, ...product.warnings] : [];
    showEach(this.box, this.isAwaited ? [{ text: "Making the file…" }] : lines, ({ address, name, text, style }) =>
      made("p", { className: style ?? "" }, address ? made("a", { href: address, download: name }, name) : text),
    );
  }
}

/** Fills `parent` with the controls to touch up what `stage` shows: the "mesh" or the "result". */
export function touchUp(parent, stage, of) {
  parent.append(copyOf("touch-up"));
  const view = new Product(parent.querySelector(".made"), "paint", (order) => order.of === of);
  parent.querySelector("button").onclick = () => view.order({ of, camera: stage.camera() });
  onFiles(parent.querySelector(".drop"), (files) => server.add("touch-up", files));
  return view;
}

/** The maps, the report and the command of the result in `slot`, inside `parent`. */
export class Extras {
  constructor(parent, slot) {
    parent.append(copyOf("extras"));
    this.part = (name) => parent.querySelector(`.${name}`);
    this.slot = slot;
    this.files = new Product(this.part("made"), "command", (order) => order.slot === slot);
    this.part("files").onclick = () => this.files.order({ slot });
    this.part("copy").onclick = () => {
      getSelection().selectAllChildren(this.part("command"));
      navigator.clipboard?.writeText(this.part("command").textContent);
    };
  }

  show(state) {
    this.files.show(state);
    const outcome = state.outcomes[this.slot];
    if (!outcome) return;
    Object.assign(this.part("maps"), { href: `${outcome.files}maps.zip`, download: "maps.zip" });
    Object.assign(this.part("report"), { href: `${outcome.files}report.json`, download: "report.json" });
    // A line must not break at an option's hyphen.
    showEach(this.part("command"), outcome.command.split(/( )/), (word) => (word === " " ? word : made("span", {}, word)));
  }
}
