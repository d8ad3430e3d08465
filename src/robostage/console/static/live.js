// The live tab: takes, the arm's state and the graph's health.

import { $, element, show, takeCard } from "./dom.js";
import { on, refuse, send, state } from "./link.js";

const LOW_DISK_MIN = 15;
let recordingSinceMs = null, isStarting = false, discardedId = null;

const messageOf = (node) => state.nodes?.find(([name, level]) => name === node && level !== "stale")?.[2];
const isReplay = () => Boolean(messageOf("replay") && !state.can?.record);
const isOpen = () => state.take?.state === "recording";

// Of the take on the screen: the open one, or else the last.
function relabel(change) {
  const take = state.take?.id || state.take?.path?.split("/").pop() || state.shelf?.latest?.id;
  if (isStarting || state.take?.state === "starting") refuse("wait until the take has started");
  else if (!take) refuse("no take has been recorded yet");
  else if (send({ do: "relabel", take, ...change }) && change.discarded) discardedId = take;
}

function record() {
  if (isOpen()) send({ do: "stop" });
  else if (state.take?.state === "stopping") refuse("the last take is still being saved");
  else if (!isStarting && state.take?.state !== "starting") isStarting = send({ do: "start" });
}
for (const end of ["done", "refused"]) on(end, (verb) => { isStarting &&= verb !== "start"; });
on("lost", () => { isStarting = false; });

const actions = {
  record,
  success: () => relabel({ label: "success" }),
  failure: () => relabel({ label: "failure" }),
  discard: () => relabel({ discarded: true }),
  restore: () => (discardedId ? send({ do: "relabel", take: discardedId, discarded: false }) : relabel({ discarded: false })),
};
for (const verb of ["reset", "halt", "resume", "clear", "grasp", "release", "wipe", "go", "grip", "raise", "lower", "turn", "place", "follow"]) actions[verb] = () => send({ do: verb });
for (const [id, action] of Object.entries(actions)) $(`#${id}`).onclick = action;

for (const name of ["task", "operator"]) {
  $(`#${name}`).onchange = ({ target }) => send({ do: "texts", texts: { [name]: target.value } });
}

function showTakeState() {
  const { state: doing, id, not_ready: why } = state.take ?? {};
  const seconds = Math.floor((performance.now() - recordingSinceMs) / 1000);
  const clock = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  const [text, level] = {
    recording: [`● ${isReplay() ? "Replaying" : "Recording"} ${id?.split("-")[0]} · ${clock}`, "recording"],
    starting: ["Starting: wait for the flash", "warn"],
    stopping: ["Saving", "warn"],
    idle: why ? ["Not ready to record", "warn"] : ["Ready to record", "ok"],
  }[doing] ?? (isReplay() ? ["Replaying", "ok"] : ["No director", "error"]);
  show("#take-state", text, `pill graph ${level}`);
}

on("take", (take) => {
  recordingSinceMs = isOpen() ? recordingSinceMs ?? performance.now() : null;
  showTakeState();
  show("#record span", isOpen() ? "Stop take" : "Start take");
  $("#record").className = isOpen() ? "recording" : "";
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
  $("#no-keys").hidden = can.drive || can.point || !can.record;
  $("#hands-panel").hidden = !can.point;
  $("#takes-panel").hidden = $("#gauges").hidden = !can.record;
  $("#reset").hidden = !can.reset;
  $("#clear").hidden = !can.clear;
});

function showTroubles() {
  const troubles = (state.nodes ?? []).filter(([name, level]) => level !== "ok" && !["inspector", "safety_filter"].includes(name));
  const why = state.take?.state === "idle" && state.take.not_ready;
  $("#troubles").replaceChildren(
    why ? element("div", "warn", `Can't record: ${why}`) : "",
    ...troubles.map(([name, level, message]) => element("div", level, element("b", "", name), ` ${message.replace("press the clutch afresh", "let go, and press again")}`)),
  );
}

on("nodes", (nodes) => {
  $("#grasp-panel").hidden = !messageOf("grasp");
  show("#prediction", messageOf("grasp") ?? "");
  $("#wipe-panel").hidden = !messageOf("wipe");
  show("#chore", messageOf("wipe") ?? "");
  $("#scripted").hidden = messageOf("controller") !== "demonstrating";
  showTroubles();
  const sound = nodes.filter(([name, level]) => level === "ok" || (level === "warn" && ["inspector", "safety_filter"].includes(name)));
  $("#nodes").replaceChildren(...sound.map(([name, , title]) => Object.assign(element("span", "dim", name), { title })));
});

on("gauges", ({ rates_hz: rates, disk_left_min: minutes, pending_takes: pending, owed_bytes: bytes, failed, slow_cameras: slow }) => {
  const hz = (topic) => (topic in rates ? `${rates[topic]} Hz` : "none");
  const cameras = Object.keys(rates).filter((topic) => topic.startsWith("/cameras/")).map((topic) => rates[topic]);
  const [slowest, fastest] = [Math.min(...cameras), Math.max(...cameras)];
  const left = minutes >= 120 ? `${Math.round(minutes / 60)} h` : `${minutes} min`;
  const owed = bytes > 0 ? `, ${(bytes / 1e9).toFixed(1)} GB` : "";
  const rows = [
    ["Arm", `joints ${hz("/joint_states")}, commands ${hz("/arm/command")}`, rates["/joint_states"] && rates["/arm/command"] ? "" : "error"],
    cameras.length && ["Cameras", `${slowest === fastest ? "" : `${slowest} to `}${fastest} Hz${slow ? `. Slow: ${slow}` : ""}`, slowest ? slow && "warn" : "error"],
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
  const kinds = faults.filter(({ kind }, index) => faults.findIndex((other) => other.kind === kind) === index).slice(0, 3);
  $("#latest").replaceChildren(
    latest ? takeCard(latest) : element("span", "dim", "None yet"),
    ...kinds.map(({ severity, message }) => element("div", severity, message)),
    faults.length > kinds.length ? element("small", "", `Click for all ${faults.length} findings`) : "",
  );
});
