// The Result tab: the textured asset in 3D, beside its pictures, under other lights, and as files.

import { Extras, Product, save, touchUp } from "./controls.js";
import { byId, isShown, made, showContent, showEach, showImage, tabs } from "./dom.js";
import * as server from "./server.js";
import { Stage } from "./stage.js";

function downloads() {
  const { format, unit, upright } = byId("export").elements;
  const { formats } = server.facts;
  const product = new Product(byId("exported"), "export");
  for (const [number, { label }] of formats.entries()) format.add(new Option(label, number));
  format.onchange = () => {
    byId("placing").hidden = format.selectedIndex === 0;
    server.refuse(formats[format.value].lack ?? "");
  };
  byId("export").onsubmit = (event) => {
    event.preventDefault();
    const { files, name } = server.state.outcomes.main;
    const { target, suffix } = formats[format.value];
    if (format.selectedIndex === 0) save(files + encodeURIComponent(name), name);
    else product.order({ target, suffix, unit: unit.value || null, upright: upright.checked });
  };
  return product;
}

function modelView() {
  const stage = new Stage(byId("result-stage"));
  const painting = touchUp(byId("result-touch-up"), stage, "result");
  let matched = null; // the last result for which "Before and after" came on by itself
  for (const id of ["marks", "before", "split"]) byId(id).oninput = server.redraw;
  return (state, outcome) => {
    painting.show(state);
    if (!outcome) return stage.show(null);
    const { sphere, files, hasTexture } = state.mesh;
    if (state.existing === "match" && matched !== outcome.files) byId("before").checked = true;
    matched = outcome.files;
    const isComparing = hasTexture && byId("before").checked;
    byId("before-choice").hidden = !hasTexture;
    byId("comparing").hidden = !isComparing;
    const model = outcome.files + (byId("marks").checked ? "marked.bin" : "model.bin");
    stage.show({ sphere, model, before: isComparing ? `${files}model.bin` : null, split: byId("split").valueAsNumber });
  };
}

function matchView() {
  const [render, picture] = byId("wipe").children;
  let chosen = null;
  byId("wipe-at").oninput = ({ target }) => byId("wipe").style.setProperty("--at", `${target.value}%`);

  function button({ name, address }) {
    const onclick = () => {
      chosen = name;
      server.redraw();
    };
    return made("button", { title: name, onclick }, made("img", { src: address, alt: name }));
  }

  return ({ files, matches }) => {
    const number = Math.max(matches.indexOf(chosen), 0);
    byId("matches").hidden = matches.length < 2;
    showEach(byId("matches"), matches.map((name, own) => ({ name, address: `${files}picture-${own}.jpg` })), button);
    [...byId("matches").children].forEach((own, place) => (own.ariaPressed = place === number));
    showImage(render, `${files}render-${number}.jpg`);
    showImage(picture, `${files}picture-${number}.jpg`);
  };
}

function showMaps({ files, maps }) {
  const pictures = maps.map((name) => ({ name, address: files + name }));
  showEach(byId("maps"), pictures, ({ name, address }) =>
    made("figure", {}, made("img", { src: address, alt: "" }), made("figcaption", {}, name)),
  );
}

function relight() {
  const { name, degrees } = byId("lights").elements;
  server.act("make", { order: { kind: "light", name: name.value, degrees: degrees.valueAsNumber } });
  server.redraw();
}

function showLight(state) {
  const lit = state.products.light;
  const isRendering = state.making.includes("light") || server.unsent > 0;
  byId("lit").hidden = !lit;
  if (lit) showImage(byId("lit"), lit.address);
  byId("lighting").textContent = isRendering ? "Rendering…" : lit ? `${lit.order.name}, ${lit.order.degrees}°` : "";
  byId("relight").hidden = isRendering || Boolean(lit);
}

function showTurntable(state) {
  const movie = state.products.turntable;
  const isMaking = state.making.includes("turntable");
  const button = byId("make-turntable");
  button.hidden = Boolean(movie);
  button.disabled = isMaking;
  button.textContent = isMaking ? "Making the turntable…" : "Make a turntable";
  const playing = { controls: true, autoplay: true, loop: true, muted: true, playsInline: true };
  showEach(byId("movie"), movie ? [movie] : [], ({ address: src, name }) =>
    name.endsWith(".mp4") ? made("video", { src, ...playing }) : made("img", { src, alt: "The turntable" }),
  );
}

export function resultPanel() {
  const files = [downloads(), new Extras(byId("more"), "main"), new Product(byId("turned"), "turntable")];
  const showModel = modelView();
  const showMatch = matchView();
  const chooseView = tabs(byId("result-tabs"), (view) => {
    if (view === "light" && !server.state.products.light) relight();
    server.redraw();
  });
  byId("lights").onchange = byId("relight").onclick = relight;
  byId("make-turntable").onclick = () => server.act("make", { order: { kind: "turntable" } });

  return (state) => {
    const outcome = state.outcomes.main;
    showContent(byId("result"), Boolean(outcome));
    for (const own of files) own.show(state);
    showModel(state, outcome);
    showTurntable(state);
    if (!outcome) return;
    document.querySelector("[aria-controls=match]").hidden = !outcome.matches.length;
    if (!outcome.matches.length && !byId("match").hidden) return chooseView("model");
    if (isShown(byId("match"))) showMatch(outcome);
    if (!byId("maps").hidden) showMaps(outcome);
    showLight(state);
  };
}
