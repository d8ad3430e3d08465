// Held keys and the mouse button, sent again and again. The arm moves only while they keep arriving.

import { on, send, state } from "./link.js";

const PERIOD_MS = 40, GRIP_MS = 1000, SLOWLY = 0.25;
const ARROWS = { arrowup: "w", arrowleft: "a", arrowdown: "s", arrowright: "d", pageup: "e", pagedown: "q" };
const held = new Map(); // by the key's place, since Shift may change its name before it is released
let slowly = false, dragging = false, grip = 0, gripUntilMs = 0, wasDriving = false;

function tell() {
  const keys = new Set(held.values()), axis = (more, less) => (keys.has(more) - keys.has(less)) * (slowly ? SLOWLY : 1);
  if (performance.now() > gripUntilMs) grip = 0;
  const isDriving = keys.size > 0 || dragging || grip !== 0;
  if (isDriving || wasDriving) {
    const shift = [axis("d", "a"), axis("w", "s"), axis("e", "q")], turn = [axis("i", "k"), axis("u", "o"), axis("j", "l")];
    send({ do: "drive", shift, turn, grip, move: keys.has("h"), dragging });
  }
  wasDriving = isDriving;
}

export function letGo() {
  held.clear();
  dragging = false;
  grip = 0;
  tell();
}

export const isDriveKey = (key) => key in ARROWS || /^[wasdqeijkluohg]$/.test(key);

export function press(key, event) {
  if (key === "g") {
    grip = grip ? -grip : state.is_open ? 1 : -1;
    gripUntilMs = performance.now() + GRIP_MS;
  } else {
    held.set(event.code, ARROWS[key] ?? key);
  }
  tell();
}

export function watch(view, mayDrag) {
  const options = { capture: true };
  view.addEventListener("keydown", (event) => {
    slowly = event.shiftKey;
    if (event.metaKey || event.ctrlKey || event.altKey) letGo(); // a shortcut can swallow another key's release
  }, options);
  view.addEventListener("keyup", (event) => {
    slowly = event.shiftKey;
    if (held.delete(event.code)) tell();
  }, options);
  view.addEventListener("pointerdown", () => { dragging = mayDrag(); tell(); }, options);
  for (const kind of ["pointerup", "pointercancel"]) {
    view.addEventListener(kind, () => { dragging = false; tell(); }, options);
  }
  view.addEventListener("contextmenu", () => view === window && letGo(), options);
  view.addEventListener("pagehide", letGo);
  // Focus may only be passing between this page and its 3D view.
  view.addEventListener("blur", () => setTimeout(() => document.hasFocus() || letGo()));
}

document.addEventListener("visibilitychange", letGo);
on("lost", letGo);
on("safety", (safety) => safety.state === "stopped" && letGo());
setInterval(tell, PERIOD_MS);
