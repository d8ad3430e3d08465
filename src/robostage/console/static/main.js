// Joins the parts: the tabs, the keys, the 3D view, and the loop that asks for pictures.

import { $, show } from "./dom.js";
import * as drive from "./drive.js";
import { connect, on, send, state } from "./link.js";
import "./live.js";
import * as review from "./review.js";
import * as wall from "./wall.js";

const BUTTONS = {
  live: { enter: "record", y: "success", n: "failure", x: "discard", z: "restore", b: "reset", " ": "halt", r: "resume", c: "widen", v: "tab-review" },
  review: { y: "mark-success", n: "mark-failure", x: "mark-discarded", z: "mark-restored", " ": "play", r: "resume", c: "widen", v: "tab-live" },
};
const FIELDS = { t: "#task", m: "#target" };
const REFUSAL_MS = 12000, REFRESH_MS = 500, SPARING_FRAME_MS = 400, HANDLED_FRAME_MS = 100;
// Drawing 3D without a graphics card can take every core, and starve the recorder on the same machine.
const gl = document.createElement("canvas").getContext("webgl2");
const renderer = gl?.getParameter(gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
const sparing = !gl || /swiftshader|llvmpipe|software|basic render/i.test(renderer);
const isLive = () => document.body.dataset.tab === "live";
let isLooking = false, isOutdated = false, refusalTimer, refreshTimer, releaseFrame;

function look() {
  isOutdated = isLooking;
  if (isLooking || document.hidden) return;
  const what = isLive() ? {} : { take: review.take?.id ?? "", row: review.row, splats: $("#splats").checked };
  isLooking = send({ do: "look", sparing, chosen: wall.chosen, cloud: $("#cloud").checked && !$("main.wide"), ...what });
}

on("pictures", async (bundle) => {
  const [header, draw] = await wall.decode(bundle), isWanted = header.take === (isLive() ? null : review.take?.id);
  draw(isWanted);
  if (isLive()) releaseFrame?.();
  if (isWanted && !isLive()) review.shown(header.row);
  dispatchEvent(new CustomEvent("shown", { detail: header }));
  if (isLive()) await new Promise(requestAnimationFrame); // a slow browser sets the pace, and keeps time for the keys
  isLooking = false;
  clearTimeout(refreshTimer);
  if (isLive() || isOutdated) look();
  else if (!header.in_3d) refreshTimer = setTimeout(look, REFRESH_MS);
});
on("refused", (verb) => {
  if (verb === "look") setTimeout(() => { isLooking = false; look(); }, REFRESH_MS);
});
wall.whenChosen(look);
wall.whenPointed((camera, at) => isLive() && state.can?.point && send({ do: "point", camera, at }));
review.whenSeeking(look);
$("#cloud").onchange = $("#splats").onchange = look;
document.addEventListener("visibilitychange", look);

function showLiveCameras(afresh) {
  const isPaused = !["", "idle"].includes(state.take?.state ?? "") && state.cameras?.some(({ is_dslr }) => is_dslr);
  if (isLive()) wall.setCameras(state.cameras ?? [], afresh, isPaused ? "DSLR pictures pause in a take" : "");
}
on("cameras", () => showLiveCameras(false));
on("take", () => showLiveCameras(false));

function setTab(tab, id) {
  drive.letGo();
  document.body.dataset.tab = tab;
  review.open(tab === "live" ? null : id ?? null);
  showLiveCameras(true);
}
$("#tab-live").onclick = () => isLive() || setTab("live");
$("#tab-review").onclick = $("#latest").onclick = () => isLive() && setTab("review", state.shelf?.latest?.id);
$("#widen").onclick = () => { $("main").classList.toggle("wide"); look(); };

on("scene", (path) => {
  $("iframe").contentWindow.location.replace(path + (sparing ? "?fixedDpr=0.7" : ""));
  document.body.classList.toggle("alone", !state.has_graph);
  if (!state.has_graph) document.body.dataset.tab = "review";
  isLooking = false;
  send({ do: "search", text: $("#search").value });
  if (isLive()) look();
  else review.reopen();
});

on("refusal", (text) => {
  show("#refusal", text.charAt(0).toUpperCase() + text.slice(1));
  $("#refusal").hidden = false;
  clearTimeout(refusalTimer);
  refusalTimer = setTimeout(hideRefusal, REFUSAL_MS);
});
const hideRefusal = () => { $("#refusal").hidden = true; };
$("#refusal").onclick = hideRefusal;
on("done", (verb) => verb === "stop" || hideRefusal());
on("review", hideRefusal);

function onKey(event) {
  // Letters go by what is printed on them, and on a layout with other letters by their place.
  const key = (/^[^ -~]$/.test(event.key) ? event.code.replace("Key", "") : event.key ?? "").toLowerCase();
  const field = event.target.matches?.("input:not([type=range], [type=checkbox])") && event.target;
  if (key === "escape" && state.has_graph) $("#halt").click();
  if (field && ["escape", "enter"].includes(key)) field.blur();
  if (field || key === "tab" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "enter" && event.target.matches?.("button:focus-visible")) return; // reached with Tab
  const button = $(`#${BUTTONS[document.body.dataset.tab][key]}`), arrow = { arrowleft: -1, arrowright: 1, arrowup: -1, arrowdown: 1 }[key];
  if (!isLive() && ["arrowleft", "arrowright"].includes(key)) review.step(arrow, event.shiftKey);
  else if (!isLive() && arrow) review.openNext(arrow);
  else if (!isLive() && key === "enter") event.repeat || state.take?.state !== "recording" || send({ do: "stop" });
  else if (button) event.repeat || !button.offsetParent || button.click();
  else if (isLive() && key in FIELDS) $(FIELDS[key]).select();
  else if (drive.isDriveKey(key)) event.repeat || !isLive() || drive.press(key, event);
  else return;
  event.preventDefault();
  event.stopImmediatePropagation(); // or viser would fly its camera on the same keys
}

// After each change viser draws for a while, as fast as it can. This has it draw once with each set of pictures.
function slowFrames(view) {
  const requestFrame = view.requestAnimationFrame.bind(view), waiting = new Map();
  let count = 0, timer, isHandled = false;
  for (const kind of ["pointerdown", "pointerup"]) view.addEventListener(kind, ({ buttons }) => { isHandled = buttons > 0; }, true);
  releaseFrame = () => {
    clearTimeout(timer);
    timer = null;
    for (const draw of waiting.values()) requestFrame(draw);
    waiting.clear();
  };
  view.requestAnimationFrame = (draw) => {
    timer ??= setTimeout(releaseFrame, isHandled ? HANDLED_FRAME_MS : SPARING_FRAME_MS);
    waiting.set(++count, draw);
    return count;
  };
  view.cancelAnimationFrame = (id) => waiting.delete(id);
}

function listen(view) {
  drive.watch(view, () => view !== window && isLive());
  view.addEventListener("keydown", onKey, { capture: true });
}
listen(window);
// A clicked button keeps no focus, so that Enter and Space keep their meaning.
addEventListener("click", ({ target, detail }) => detail && target.closest("button, [type=checkbox]")?.blur());
$("iframe").onload = ({ target }) => {
  listen(target.contentWindow);
  if (sparing) slowFrames(target.contentWindow);
  const style = target.contentDocument.createElement("style");
  style.textContent = "[data-testid=floating-panel], .mantine-Paper-root, .mantine-Notifications-root { display: none !important; }";
  target.contentDocument.head.append(style);
};
connect();
