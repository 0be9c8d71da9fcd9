// The Compare page: two methods or seeds, on the Texture page's files. The two views turn together.

import { Extras, SettingsForm, showStatus } from "./controls.js";
import { byId, copyOf, showLines } from "./dom.js";
import * as server from "./server.js";
import { Stage } from "./stage.js";

class Side {
  constructor(slot) {
    byId("sides").append(copyOf("side"));
    const column = Object.assign(byId("sides").lastElementChild, { id: `side-${slot}` });
    this.slot = slot;
    this.part = (selector) => column.querySelector(selector);
    this.part("label span").textContent = `Method ${slot}`;
    this.part(".download").textContent = `Download ${slot}`;
    this.part(".stage").ariaLabel = `Result ${slot}`;
    this.settings = new SettingsForm(this.part("form"), slot);
    this.stage = new Stage(this.part(".stage"));
    this.extras = new Extras(this.part(".more"), slot);
  }

  show(state) {
    const outcome = state.outcomes[this.slot];
    this.settings.show(state);
    this.extras.show(state);
    showLines(this.part(".lines"), state.sides[this.slot]);
    this.part(".content").hidden = !outcome;
    if (!outcome) return this.stage.show(null);
    this.stage.show({ sphere: state.mesh.sphere, model: `${outcome.files}model.bin` });
    Object.assign(this.part(".download"), { href: outcome.files + encodeURIComponent(outcome.name), download: outcome.name });
  }
}

export function comparePage(mainSettings) {
  const sides = ["A", "B"].map((slot) => new Side(slot));
  sides.forEach(({ stage }, place) => (stage.onMove = () => sides[1 - place].stage.follow(stage)));
  byId("compare").onclick = () => {
    const forms = [mainSettings, ...sides.map((side) => side.settings)];
    if (forms.every((form) => form.isReady())) server.act("texture", { slots: sides.map((side) => side.slot) });
  };
  byId("compare-cancel").onclick = server.cancel;
  return (state) => {
    showStatus(byId("compare-status"), byId("compare-cancel"), state, state.notice);
    for (const side of sides) side.show(state);
  };
}
