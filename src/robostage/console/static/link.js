// The socket to the console. It comes back by itself, and says when it is gone.

import { $, show } from "./dom.js";

const SILENT_MS = 2000;
const handlers = {};
let socket, heardMs;

export const state = {};

// Calls `handler` with each new value of one part of the state. "pictures" and "lost" are events too.
export function on(part, handler) {
  (handlers[part] ??= []).push(handler);
}

function emit(part, value) {
  for (const handler of handlers[part] ?? []) handler(value);
}

export const refuse = (why) => emit("refusal", why);

// Nothing is queued: what was meant for a moment ago must not happen later.
export function send(request) {
  const isOpen = socket?.readyState === WebSocket.OPEN && "scene" in state;
  if (isOpen) socket.send(JSON.stringify({ tick_s: state.tick_s, ...request }));
  return isOpen;
}

function lose(reason) {
  const wasThere = $("#offline").hidden;
  show("#offline", reason);
  $("#offline").hidden = false;
  if (wasThere) emit("lost");
}

export function connect() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/socket`);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => socket.send(location.hash.slice(1));
  socket.onmessage = ({ data }) => {
    heardMs = performance.now();
    $("#offline").hidden = true;
    if (typeof data !== "string") return emit("pictures", data);
    const parts = JSON.parse(data);
    Object.assign(state, parts);
    for (const [part, value] of Object.entries(parts)) emit(part, value);
  };
  socket.onclose = ({ code, reason }) => {
    delete state.scene;
    lose(code >= 4000 ? reason : "No connection, so this page can neither move nor stop the arm. Trying again.");
    setTimeout(connect, code >= 4000 ? 3000 : 500);
  };
}

addEventListener("hashchange", () => socket.close());
setInterval(() => {
  if ($("#offline").hidden && !document.hidden && performance.now() - heardMs > SILENT_MS) {
    lose("The console is not answering, so this page can neither move nor stop the arm.");
  }
}, 500);
