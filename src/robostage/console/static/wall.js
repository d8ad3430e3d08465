// The camera wall: as large as fits, faults first, and one camera enlarged on a click.

import { $, element, show } from "./dom.js";

const LEAST_TILE_PX = 72, ASPECT = 1.6, OLD_MS = 30000;
const tiles = new Map();
const isPointable = (name) => name.endsWith("_arm");
let onChoice, onPoint;

export let chosen = null;

export function whenChosen(handler) {
  onChoice = handler;
}

// The handler says whether it had a use for the point.
export function whenPointed(handler) {
  onPoint = handler;
}

export function choose(name) {
  chosen = name === chosen ? null : name;
  for (const [each, tile] of tiles) $(each === chosen ? "#chosen" : "#wall").append(tile.box);
  $("#chosen").hidden = chosen === null;
  fit();
  onChoice();
}

// Each camera has a name, and may have a problem or a note.
export function setCameras(cameras, afresh = false, remark = "") {
  show("#wall-remark", remark);
  if (afresh || cameras.map(({ name }) => name).join() !== [...tiles.keys()].join()) {
    const before = new Map(afresh ? [] : tiles);
    tiles.clear();
    for (const { name } of cameras) tiles.set(name, before.get(name) ?? makeTile(name));
    $("#wall").replaceChildren();
    $("#chosen").replaceChildren();
    // Among many DSLRs, the few cameras that stream are what an operator drives by.
    const streams = cameras.filter(({ is_dslr }) => is_dslr === false), areLarge = tiles.size > 24 && streams.length <= 4;
    for (const { name } of streams) tiles.get(name).box.classList.toggle("large", areLarge);
    const needsRoom = tiles.size > 24 || cameras.some(({ name }) => isPointable(name));
    $("main").style.setProperty("--wall", needsRoom ? "58%" : tiles.size > 6 ? "42%" : "27%");
    const kept = tiles.has(chosen) ? chosen : null;
    chosen = null;
    choose(kept);
  }
  for (const camera of cameras) Object.assign(tiles.get(camera.name), { camera });
  annotate();
}

function makeTile(name) {
  const canvas = element("canvas", ""), note = element("span", "note");
  const box = element("div", "tile", canvas, element("span", "name", name), note);
  box.classList.toggle("pointable", isPointable(name));
  box.onclick = (event) => {
    const at = name === chosen && isPointable(name) && event.target === canvas && sharesOf(canvas, event);
    if (!(at && onPoint(name, at))) choose(name);
  };
  return { box, canvas, note };
}

// The picture is letterboxed in its canvas.
function sharesOf({ width, height, clientWidth, clientHeight }, { offsetX, offsetY }) {
  const scale = Math.min(clientWidth / width, clientHeight / height);
  const at = [0.5 + (offsetX - clientWidth / 2) / scale / width, 0.5 + (offsetY - clientHeight / 2) / scale / height];
  return at.every((share) => share >= 0 && share <= 1) && at;
}

function annotate() {
  let faults = 0;
  for (const [name, { box, note, camera, drawnMs, damaged }] of tiles) {
    const ageMs = performance.now() - drawnMs, isOld = "is_dslr" in camera && !$("#wall-remark").textContent && ageMs > OLD_MS;
    const problem = camera.problem || (damaged ? "can't be decoded" : "");
    const text = problem || camera.note || (drawnMs === undefined ? "no picture yet" : isOld ? `${Math.round(ageMs / 10000) * 10} s old` : "");
    if (note.textContent !== text) note.textContent = text;
    box.classList.toggle("bad", Boolean(problem));
    box.title = problem ? `${name}: ${problem}` : name;
    faults += Boolean(problem);
  }
  const count = `${tiles.size} camera${tiles.size === 1 ? "" : "s"}`;
  show("#camera-count", faults ? `${faults} of ${count} at fault` : count, faults ? "error" : "dim");
}

function fit() {
  const wall = $("#wall"), wanted = $("#camera-search").value.trim().toLowerCase();
  for (const [name, { box }] of tiles) box.hidden = name !== chosen && !name.toLowerCase().includes(wanted);
  const countOf = (selector) => wall.querySelectorAll(`${selector}:not([hidden])`).length;
  const count = countOf(".tile") + 3 * countOf(".large"), { offsetWidth: width, offsetHeight: height } = wall;
  const rowPx = (columns) => Math.min(width / columns / (4 / 3), height / Math.ceil(count / columns) - 2);
  const sizePx = (columns) => Math.min(width / columns, rowPx(columns) * ASPECT);
  let best = 1;
  for (let columns = 2; width / columns >= LEAST_TILE_PX; columns++) if (sizePx(columns) > sizePx(best)) best = columns;
  if (sizePx(best) < 0.9 * LEAST_TILE_PX) best = Math.max(Math.floor(width / LEAST_TILE_PX), 1); // and it scrolls
  wall.style.setProperty("--columns", best);
  wall.style.setProperty("--row", `${Math.floor(Math.max(rowPx(best), LEAST_TILE_PX * 9 / 16))}px`);
}

// Returns the bundle's header, and a function that draws all its pictures at once.
export async function decode(bundle) {
  let at = 4 + new DataView(bundle).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(bundle.slice(4, at)));
  const bitmaps = await Promise.all(
    header.tiles.map(([, size]) => createImageBitmap(new Blob([bundle.slice(at, (at += size))])).catch(() => null)),
  );
  const draw = (isWanted) => header.tiles.forEach(([name], index) => {
    const tile = isWanted && tiles.get(name), bitmap = bitmaps[index];
    if (tile && tile.drawnMs === undefined) tile.note.textContent = "";
    if (tile) Object.assign(tile, { drawnMs: performance.now(), damaged: !bitmap });
    if (tile && bitmap) {
      const { canvas } = tile, { width, height } = bitmap;
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      canvas.getContext("2d", { willReadFrequently: true }).drawImage(bitmap, 0, 0);
    }
    bitmap?.close();
  });
  return [header, draw];
}

new ResizeObserver(fit).observe($("#wall"));
$("#camera-search").oninput = fit;
setInterval(annotate, 1000);
