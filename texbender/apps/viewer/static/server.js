// The page's line to the server, which holds all the work. Whatever is lost on the way is sent again.

import { byId } from "./dom.js";

const BUSY_POLL = 350; // milliseconds between looks at the state, while a job runs
const IDLE_POLL = 3000; // and otherwise, for changes made in another tab
const RETRY = 1000;
const PATIENCE = 15_000; // after which a request counts as lost
const UNREACHABLE = [502, 503, 504]; // a proxy's answers, when it cannot reach the server

class Refusal extends Error {}

const listeners = [];
let newest = { clock: 0, isKnown: false };
let stateText = "";
let queue = Promise.resolve(); // actions go one at a time, in order
let wake = () => {};
let uploads = new AbortController();

export let facts = null;
export let state = null;
export let unsent = 0; // actions that the state does not show yet
export let uploading = null; // {text, fraction}

export function onChange(listener) {
  listeners.push(listener);
}

export function redraw() {
  if (state) for (const listener of listeners) listener(state);
}

export function refuse(text) {
  byId("refusal").textContent = text;
  byId("refusal").hidden = !text;
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// `crypto.randomUUID` needs HTTPS.
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Runs `attempt` until the server answers, and returns the response. A refusal is thrown. */
async function answerTo(attempt) {
  for (;;) {
    const response = await attempt().catch((error) => {
      if (error instanceof Refusal) throw error;
    });
    const isAnswered = response && !UNREACHABLE.includes(response.status);
    byId("offline").hidden = Boolean(isAnswered);
    if (!isAnswered) await sleep(RETRY);
    else if (response.ok) return response;
    else {
      if (response.status === 401) location.reload();
      const reason = await response.json().catch(() => ({}));
      throw new Refusal(reason.error ?? "TexBender met a fault of its own. The terminal that runs it has the details.");
    }
  }
}

/** Reads the body too, since a connection can also be cut in the middle of that. */
async function whole(address, options) {
  const response = await fetch(address, options);
  return new Response(await response.blob(), { status: response.status });
}

export function fetched(address) {
  return answerTo(() => whole(address));
}

export async function fetchedJson(address) {
  return (await fetched(address)).json();
}

async function exchange(address, options = {}) {
  const response = await answerTo(() => whole(address, { ...options, signal: AbortSignal.timeout(PATIENCE) }));
  const answer = await response.json();
  if (answer.clock < newest.clock) return false;
  if (newest.isKnown && !answer.isKnown) refuse("The server no longer has this work. It was restarted, or the work expired.");
  newest = answer;
  const before = stateText;
  stateText = JSON.stringify(answer.state);
  state = answer.state;
  return stateText !== before;
}

function send(action) {
  const body = JSON.stringify({ id: newId(), ...action });
  return exchange("api/actions", { method: "POST", body, headers: { "Content-Type": "application/json" } });
}

function inTurn(work) {
  unsent += 1;
  refuse("");
  queue = queue
    .then(work)
    .catch((error) => refuse(error.message))
    .then(() => {
      unsent -= 1;
      uploading = null;
      wake();
      redraw();
    })
    .catch(reportError);
}

export function act(action, details = {}) {
  inTurn(() => send({ action, ...details }));
}

export function cancel() {
  uploads.abort();
  uploads = new AbortController();
  act("cancel");
}

// `fetch` cannot tell how far an upload has come.
function put(address, file, signal, onProgress) {
  return new Promise((resolve, reject) => {
    if (signal.aborted) return reject(new Refusal(""));
    const request = new XMLHttpRequest();
    request.open("PUT", address);
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onload = () => resolve(new Response(request.responseText, { status: request.status }));
    request.onabort = () => reject(new Refusal(""));
    // A file that has changed since it was chosen fails as a cut does, but would fail for ever.
    const unreadable = new Refusal(`Cannot read ${file.name}. Choose it again.`);
    request.onerror = () => file.slice(0, 1).arrayBuffer().then(reject, () => reject(unreadable));
    signal.onabort = () => request.abort();
    request.send(file);
  });
}

/** Uploads the files that `listing` promises, each a {path, file}, and adds them `into` a place of the page. */
export function add(into, listing, details = {}) {
  const { signal } = uploads;
  inTurn(async () => {
    const files = await listing;
    if (!files.length) throw new Refusal("There is no file in that.");
    const large = files.find(({ file }) => file.size > facts.maxUploadMb * 2 ** 20);
    if (large) throw new Refusal(`${large.path} is over the limit of ${facts.maxUploadMb} MB for a file.`);
    const batch = newId();
    const total = files.reduce((sum, { file }) => sum + file.size, 1);
    let done = 0;
    for (const { path, file } of files) {
      const show = (bytes) => {
        uploading = { text: `Uploading ${file.name}…`, fraction: (done + bytes) / total };
        redraw();
      };
      show(0);
      const address = `api/uploads/${batch}/${path.split("/").map(encodeURIComponent).join("/")}`;
      await answerTo(() => put(address, file, signal, show));
      done += file.size;
    }
    const names = [...new Set(files.map(({ path }) => path.split("/")[0]))];
    await send({ action: "add", into, batch, names, ...details });
  });
}

export async function connect() {
  facts = await fetchedJson("api/server");
}

export async function poll() {
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    try {
      if (await exchange("api/state")) redraw();
    } catch (error) {
      if (error instanceof Refusal) refuse(error.message);
      else reportError(error);
    }
    await Promise.race([sleep(state?.activity ? BUSY_POLL : IDLE_POLL), new Promise((resolve) => (wake = resolve))]);
  }
}

// All else is on the server already.
addEventListener("beforeunload", (event) => {
  if (uploading) event.preventDefault();
});

// A picture that failed to load during a cut is asked for again.
addEventListener(
  "error",
  async ({ target }) => {
    if (!(target instanceof HTMLImageElement)) return;
    const address = target.src;
    const isThere = await fetched(address).catch(() => false);
    await sleep(RETRY);
    if (isThere && target.isConnected && target.src === address) target.src = address;
  },
  true,
);
