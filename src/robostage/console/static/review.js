// The review tab: the list of takes, and the one that is being scrubbed.

import { $, element, show, takeCard } from "./dom.js";
import { on, send, state } from "./link.js";
import { setPlots, showRow } from "./plots.js";
import { setCameras } from "./wall.js";

let wantedId = null, playing = null, onSeek;

export let take = null, row = 0;

export function whenSeeking(handler) {
  onSeek = handler;
}

export function open(id) {
  [wantedId, take, row] = [id, null, 0];
  play(false);
  send({ do: "open", take: id });
  setCameras([], true);
  setPlots(null, []);
  $("#defects").replaceChildren();
  $("#findings").replaceChildren(id ? element("div", "dim", "Opening. A take that has not been processed takes some seconds.") : "");
  show("#time", "");
  $("#has-splats").hidden = true;
  showList();
}

export const reopen = () => open(wantedId ?? state.shelf?.latest?.id ?? null);

export function openNext(step) {
  const takes = state.shelf?.takes ?? []; // newest first, and perhaps without the open one
  const next = step > 0 ? takes.find(({ id }) => id < wantedId) : takes.findLast(({ id }) => id > wantedId);
  if (next) open(next.id);
  $("#takes .open")?.scrollIntoView({ block: "nearest" });
}

function seek(to) {
  if (!take) return;
  $("#row").value = row = Math.min(Math.max(Math.round(to), 0), take.rows - 1);
  onSeek();
}

function scrub(to) {
  play(false);
  seek(to);
}

export const step = (frames, bySeconds) => scrub(row + frames * (bySeconds && take ? take.rate_hz : 1));

// The time and the plots follow the pictures, and not the slider, so that all show one instant.
export function shown(at) {
  show("#time", `${(take.start_s + at / take.rate_hz).toFixed(2)} of ${(take.start_s + (take.rows - 1) / take.rate_hz).toFixed(1)} s`);
  showRow(at);
}

function play(isWanted) {
  clearInterval(playing);
  playing = null;
  $("#play").firstChild.textContent = isWanted && take ? "Pause " : "Play ";
  if (!(isWanted && take)) return;
  const first = row === take.rows - 1 ? 0 : row, startedMs = performance.now();
  playing = setInterval(() => {
    seek(first + ((performance.now() - startedMs) / 1000) * take.rate_hz);
    if (row === take.rows - 1) play(false);
  }, 1000 / take.rate_hz);
}

on("review", (opened) => {
  if (opened.id !== wantedId) return;
  take = opened;
  const rowAt = (time) => Math.min(Math.max((time - take.start_s) * take.rate_hz, 0), take.rows - 1);
  const spanOf = ({ at_s, until_s }) => [rowAt(at_s), rowAt(until_s ?? at_s)];
  const timed = take.findings.filter(({ at_s }) => at_s !== null), levelOf = ({ severity }) => (severity === "note" ? "dim" : "error");
  setCameras(take.cameras.map((name) => (take.awaited.includes(name) ? { name, note: "no movie yet" } : { name, problem: take.dropped[name] })), true);
  setPlots(take, timed.filter(({ severity }) => severity !== "note").map(spanOf), scrub);
  $("#defects").replaceChildren(...timed.map((finding) => {
    const [first, last] = spanOf(finding).map((at) => (100 * at) / Math.max(take.rows - 1, 1));
    const band = Object.assign(element("div", levelOf(finding)), { title: finding.message });
    Object.assign(band.style, { left: `${first}%`, width: `${last - first}%` });
    return band;
  }));
  $("#findings").replaceChildren(...take.findings.map((finding) => {
    const line = element("div", levelOf(finding), finding.message);
    line.onclick = () => finding.at_s === null || scrub(Math.ceil(spanOf(finding)[0]));
    return line;
  }));
  $("#has-splats").hidden = !take.splats_s;
  show("#has-splats span", `Reconstruction, ${take.splats_s?.map((time) => time.toFixed(1)).join(" to ")} s`);
  $("#row").max = take.rows - 1;
  seek(row);
});

on("refused", (verb) => {
  if (verb !== "open" || take) return;
  const findings = state.shelf?.opened?.id === wantedId ? state.shelf.opened.findings : [];
  $("#findings").replaceChildren(...[state.refusal, ...findings.map(({ message }) => message)].map((text) => element("div", "error", text)));
});

function showList() {
  const { takes = [], found = 0, folder = "", problems = [] } = state.shelf ?? {};
  const count = found > takes.length ? `The newest ${takes.length} of ${found}` : `${found}`;
  show("#found", [`${count} in ${folder || "no folder: no recorder is running"}`, ...problems].join(". "));
  $("#takes").replaceChildren(...takes.map((each) => {
    const card = Object.assign(takeCard(each), { onclick: () => open(each.id) });
    card.classList.toggle("open", each.id === wantedId);
    return card;
  }));
  const listed = [state.shelf?.opened, ...takes].find((each) => each?.id === wantedId);
  if (listed || !wantedId) $("#reviewed").replaceChildren(listed ? takeCard(listed) : "Pick a take");
}

on("shelf", () => {
  const isWhole = take && state.shelf.opened?.id === take.id && state.shelf.opened.verdict_complete;
  if (isWhole && take.awaited.length) send({ do: "open", take: wantedId }); // its movies have come
  if (wantedId === null && state.shelf.latest && document.body.dataset.tab === "review") reopen();
  showList();
});
$("#search").oninput = ({ target }) => send({ do: "search", text: target.value });
$("#row").oninput = ({ target }) => scrub(target.valueAsNumber);
$("#play").onclick = () => play(!playing);

const changes = { success: { label: "success" }, failure: { label: "failure" }, discarded: { discarded: true }, restored: { discarded: false } };
for (const [name, change] of Object.entries(changes)) {
  $(`#mark-${name}`).onclick = () => wantedId && send({ do: "relabel", take: wantedId, ...change });
}
