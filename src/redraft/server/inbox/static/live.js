// Showing a run while it happens.

import { all } from "./shared.js";

const SHOWN_STEPS = 30;
const SHOWN_CHARACTERS = 20000;

function mark(node, state, words) {
  node.dataset.mark = state;
  const text = node.querySelector(".mark");
  if (text) text.textContent = words;
}

export function markRunning(names) {
  for (const node of all("[data-node]")) {
    if (names.includes(node.dataset.node)) mark(node, "running", "Running");
    else if (node.dataset.mark === "running") mark(node, "done", "Done");
  }
}

/** Fills a list with the run's output, and calls `ended` after the last of it. */
export function follow(list, ended) {
  const source = new EventSource(list.dataset.tokens);
  /** By task: its outputs that are still being written, each under the id of its message. */
  const open = new Map();

  function outputOf(task, name, message) {
    if (!open.has(task)) open.set(task, new Map());
    const outputs = open.get(task);
    if (!outputs.has(message)) {
      const item = list.appendChild(document.createElement("li"));
      item.appendChild(document.createElement("strong")).textContent = name;
      outputs.set(message, Object.assign(item.appendChild(document.createElement("div")), { className: "prose" }));
      if (list.children.length > SHOWN_STEPS) list.firstElementChild.remove();
    }
    return outputs.get(message);
  }

  function take({ begins, task, name, message, token, wrote }) {
    if (begins) {
      // What an attempt had not finished when it was cut off is written anew by the next.
      for (const item of all("li:not(.done)", list)) item.remove();
      open.clear();
    } else if (token) {
      const output = outputOf(task, name, message);
      output.textContent = (output.textContent + token).slice(-SHOWN_CHARACTERS);
    } else {
      if (!open.has(task)) outputOf(task, name).textContent = wrote;
      for (const output of open.get(task).values()) output.parentElement.className = "done";
      open.delete(task);
    }
  }

  source.onmessage = ({ data }) => {
    const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
    JSON.parse(data).forEach(take);
    if (isAtEnd) list.scrollTop = list.scrollHeight;
  };
  source.addEventListener("end", () => {
    source.close();
    ended();
  });
  return source;
}
