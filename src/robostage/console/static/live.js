// The live tab: takes, the arm's state and the graph's health.

import { $, element, show, takeCard } from "./dom.js";
import { on, send, state } from "./link.js";

const LOW_DISK_MIN = 15;
let recordingSinceMs = null;

const isOpen = () => state.take?.state === "recording";
const label = (text) => send({ do: isOpen() ? "stop" : "label", texts: { label: text } });

const actions = {
  record: () => send({ do: isOpen() ? "stop" : "start" }),
  success: () => label("success"),
  failure: () => label("failure"),
};
for (const verb of ["discard", "restore", "reset", "halt", "resume", "clear"]) actions[verb] = () => send({ do: verb });
for (const [id, action] of Object.entries(actions)) $(`#${id}`).onclick = action;

for (const name of ["task", "operator"]) {
  $(`#${name}`).onchange = ({ target }) => send({ do: "texts", texts: { [name]: target.value } });
}

function showTakeState() {
  const { state: doing, id, not_ready: why } = state.take ?? {};
  const seconds = Math.floor((performance.now() - recordingSinceMs) / 1000);
  const clock = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  const [text, level] = {
    recording: [`● Recording ${id?.split("-")[0]} · ${clock}`, "recording"],
    starting: ["Starting: wait for the flash", "warn"],
    stopping: ["Saving", "warn"],
    idle: why ? ["Not ready to record", "warn"] : ["Ready to record", "ok"],
  }[doing] ?? ["No director", "error"];
  show("#take-state", text, `pill graph ${level}`);
}

on("take", (take) => {
  recordingSinceMs = isOpen() ? recordingSinceMs ?? performance.now() : null;
  showTakeState();
  const isChanging = take.state !== "idle" && !isOpen();
  show("#record span", isOpen() ? "Stop take" : "Start take");
  $("#record").className = isOpen() ? "recording" : "";
  for (const id of ["record", "success", "failure", "discard"]) $(`#${id}`).disabled = isChanging;
  for (const name of ["task", "operator"]) {
    if (document.activeElement !== $(`#${name}`) && name in take) $(`#${name}`).value = take[name];
  }
  showTroubles();
});
setInterval(showTakeState, 250);

on("safety", (safety) => {
  const [text, level] = {
    stopped: ["Arm stopped", "error"],
    holding: ["Arm holding", "ok"],
    following: [`Arm following ${safety.source}`, "ok"],
  }[safety.state] ?? ["No safety filter", "error"];
  const stopped = safety.message.replace(/^stopped[,:] /, "").replace(/\. Run `.*/, "").replace("/safety/stop was called", "someone stopped it");
  show("#arm-state", text, `pill graph ${level}`);
  show("#arm-detail", safety.state === "stopped" ? stopped : safety.holding_because || safety.boundary || "", "graph warn");
  $("#resume").classList.toggle("needed", safety.state === "stopped" || Boolean(safety.overridden));
});

on("can", (can) => {
  $("#keys").hidden = !can.drive;
  $("#no-keys").hidden = can.drive;
  $("#reset").hidden = !can.reset;
  $("#clear").hidden = !can.clear;
});

function showTroubles() {
  const troubles = (state.nodes ?? []).filter(([name, level]) => level !== "ok" && !["inspector", "safety_filter"].includes(name));
  const why = state.take?.state === "idle" && state.take.not_ready;
  $("#troubles").replaceChildren(
    why ? element("div", "warn", `Can't record: ${why}`) : "",
    ...troubles.map(([name, level, message]) => element("div", level, element("b", "", name), ` ${message}`)),
  );
}

on("nodes", (nodes) => {
  showTroubles();
  const sound = nodes.filter(([name, level]) => level === "ok" || (level === "warn" && ["inspector", "safety_filter"].includes(name)));
  $("#nodes").replaceChildren(...sound.map(([name, , title]) => Object.assign(element("span", "dim", name), { title })));
});

on("gauges", ({ rates_hz: rates, disk_left_min: minutes, pending_takes: pending, owed_bytes: bytes, failed }) => {
  const hz = (topic) => (topic in rates ? `${rates[topic]} Hz` : "none");
  const cameras = Object.keys(rates).filter((topic) => topic.startsWith("/cameras/")).map((topic) => rates[topic]);
  const [slowest, fastest] = [Math.min(...cameras), Math.max(...cameras)];
  const left = minutes >= 120 ? `${Math.round(minutes / 60)} h` : `${minutes} min`;
  const owed = bytes > 0 ? `, ${(bytes / 1e9).toFixed(1)} GB` : "";
  const rows = [
    ["Arm", `joints ${hz("/joint_states")}, commands ${hz("/arm/command")}`, rates["/joint_states"] && rates["/arm/command"] ? "" : "error"],
    cameras.length && ["Cameras", `${slowest === fastest ? "" : `${slowest} to `}${fastest} Hz`, slowest ? "" : "error"],
    ["Disk", minutes ? `room for ${left} of takes` : "unknown", minutes < LOW_DISK_MIN ? "error" : ""],
    pending && ["Movies", pending > 0 ? `${pending} take(s) on the way${owed}` : "none pending", ""],
    failed && ["Missing", `movies of ${failed.split(" ").length} take(s)`, "error"],
  ];
  $("#gauges").replaceChildren(
    ...rows.filter(Boolean).flatMap(([name, text, level]) => [element("span", "dim", name), element("span", level, text)]),
  );
});

function showProgress() {
  const kept = state.shelf?.kept ?? 0;
  show("#kept", `${kept} kept`);
  Object.assign($("progress"), { max: Math.max($("#target").valueAsNumber || 1, 1), value: kept });
}

$("#target").value = localStorage.target || $("#target").value;
$("#target").oninput = () => {
  localStorage.target = $("#target").value;
  showProgress();
};

on("shelf", ({ latest }) => {
  showProgress();
  const faults = latest?.findings.filter(({ severity }) => severity !== "note") ?? [];
  $("#latest").replaceChildren(
    latest ? takeCard(latest) : element("span", "dim", "None yet"),
    ...faults.slice(0, 3).map(({ severity, message }) => element("div", severity, message)),
    faults.length > 3 ? element("small", "", `Click for ${faults.length - 3} more`) : "",
  );
});
