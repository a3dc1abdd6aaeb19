// Showing a run while it happens.

import { all } from "./controls.js";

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
  const open = new Map();

  function outputOf(name) {
    if (!open.has(name)) {
      const item = list.appendChild(document.createElement("li"));
      item.appendChild(document.createElement("strong")).textContent = name;
      open.set(name, Object.assign(item.appendChild(document.createElement("div")), { className: "prose" }));
      if (list.children.length > SHOWN_STEPS) list.firstElementChild.remove();
    }
    return open.get(name);
  }

  source.onmessage = ({ data }) => {
    const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
    for (const { name, token, wrote } of JSON.parse(data)) {
      const output = outputOf(name);
      if (token) {
        output.textContent = (output.textContent + token).slice(-SHOWN_CHARACTERS);
      } else {
        output.textContent ||= wrote;
        output.parentElement.className = "done";
        open.delete(name);
      }
    }
    if (isAtEnd) list.scrollTop = list.scrollHeight;
  };
  source.addEventListener("end", () => {
    source.close();
    ended();
  });
  return source;
}
