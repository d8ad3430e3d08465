// All text reaches the page through these, as text and never as markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function show(selector, text, className) {
  const found = $(selector);
  if (found.textContent !== text) found.textContent = text;
  if (className !== undefined) found.className = className;
}

// One take in two lines.
export function takeCard(take) {
  const verdict = take.verdict ? take.verdict + (take.verdict_complete ? "" : " so far") : "not judged yet";
  const when = new Date(take.start_ns / 1e6).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  const outcome = take.label.toLowerCase();
  return element(
    "div",
    take.status === "discarded" ? "discarded" : "",
    element(
      "div",
      "clipped",
      element("b", "", take.id.split("-")[0]),
      " ",
      take.status === "complete" ? "" : element("span", "warn", `${take.status} · `),
      element("span", take.verdict ?? "dim", verdict),
      " · ",
      element("span", ["success", "failure"].includes(outcome) ? outcome : "dim", take.label || "unlabelled"),
    ),
    element("div", "clipped dim", `${when} · ${take.duration_s.toFixed(0)} s · ${take.task || "no task"}`),
  );
}
