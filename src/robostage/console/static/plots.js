// A plot of each joint and its action over a take, with the defects marked.

import { $, element } from "./dom.js";

const MEASURED = "#55a8f5", ACTION = "#f59e42", DEFECT = "#f0554d40";
let take = null, spans = [];

// `marked` holds each defect's first and last row.
export function setPlots(opened, marked, seek) {
  [take, spans] = [opened, marked];
  $("#plots").replaceChildren(...(take?.joints ?? []).map(() => {
    const plot = element("div", "plot", element("canvas", ""), element("span", ""));
    plot.onpointerdown = plot.onpointermove = (event) => {
      if (event.buttons & 1) seek((event.offsetX / plot.clientWidth) * (take.rows - 1));
    };
    return plot;
  }));
  draw();
}

function draw() {
  $("#plots").querySelectorAll("canvas").forEach((canvas, joint) => {
    const width = (canvas.width = canvas.clientWidth * devicePixelRatio), height = (canvas.height = canvas.clientHeight * devicePixelRatio);
    const pen = canvas.getContext("2d"), x = (row) => (row / Math.max(take.rows - 1, 1)) * width;
    const lines = [[take.actions[joint] ?? [], ACTION], [take.positions[joint], MEASURED]];
    const known = lines.flatMap(([values]) => values).filter((value) => value !== null);
    const [low, high] = [Math.min(...known), Math.max(...known)], range = Math.max(high - low, 0.05); // noise stays flat
    const y = (value) => height * (0.6 - (0.7 * (value - (low + high) / 2)) / range);
    pen.fillStyle = DEFECT;
    for (const [first, last] of spans) pen.fillRect(x(first), 0, Math.max(x(last) - x(first), 2), height);
    pen.lineWidth = 1.3 * devicePixelRatio;
    for (const [values, colour] of lines) {
      pen.beginPath();
      values.forEach((value, index) => {
        if (value !== null) pen[values[index - 1] === null ? "moveTo" : "lineTo"](x(index * take.step), y(value));
      });
      pen.strokeStyle = colour;
      pen.stroke();
    }
  });
}

export function showRow(row) {
  $("#plots").style.setProperty("--at", `${(100 * row) / Math.max(take.rows - 1, 1)}%`);
  $("#plots").querySelectorAll("span").forEach((caption, joint) => {
    const value = take.positions[joint][Math.floor(row / take.step)], name = take.joints[joint];
    caption.textContent = `${name} ${value === null ? "unknown" : `${value.toFixed(3)} ${name === "gripper" ? "m" : "rad"}`}`;
  });
}

new ResizeObserver(draw).observe($("#plots"));
