// The controls of a form: reading them, and making them comfortable.

import { all } from "./shared.js";

const CONTROL = "[data-kind]";
const inputOf = (control) => control.querySelector("textarea, input, select");

/** The controls directly inside an element. */
function inner(element) {
  const own = element.closest(CONTROL);
  return all(CONTROL, element).filter((control) => control.parentElement.closest(CONTROL) === own);
}

/** What was entered in a control, or null if it is as the page made it. */
function entered(control) {
  const kind = control.dataset.kind;
  if (kind === "options") {
    const radio = control.querySelector(".choices :checked");
    return radio && !radio.defaultChecked ? radio.value : null;
  }
  const none = control.querySelector(":scope > .clear > [data-none]");
  if (none) return none.checked === none.defaultChecked ? null : none.checked ? "none" : "some";
  if (!["text", "json", "number", "choice", "switch"].includes(kind)) return null;
  const input = inputOf(control);
  if (!input) return null;
  if (kind === "choice") return input.selectedOptions[0].defaultSelected ? null : input.value;
  if (kind === "switch") return input.checked === input.defaultChecked ? null : input.checked ? "on" : "off";
  return input.value === input.defaultValue ? null : input.value;
}

/** Describes controls for the server. It numbers them, so that an error can name its place. */
export class Reading {
  places = [];

  entry(element) {
    const entry = { at: this.places.push(element) - 1 };
    const { kind, hidden } = element.dataset;
    const origin = element.parentElement.dataset.origin;
    if (origin) entry.origin = Number(origin);
    if (hidden) entry.hidden = Number(hidden);
    if (kind) entry.text = entered(element);
    const children = inner(element).filter((child) => !child.parentElement.hidden);
    return { ...entry, children: children.map((child) => this.entry(child)) };
  }
}

function isResized(list) {
  const items = [...list.querySelector(":scope > ul").children];
  return items.length !== Number(list.dataset.count) || items.some((item) => !item.dataset.origin);
}

export function isChanged(element) {
  return all(CONTROL, element).some((control) => entered(control) !== null || (control.dataset.count && isResized(control)));
}

export function showError(place, message) {
  const error = Object.assign(document.createElement("p"), { className: "problem", textContent: message });
  error.id = "problem";
  error.setAttribute("role", "alert");
  place.after(error);
  const input = place.matches(CONTROL) && inputOf(place);
  if (input && !inner(place).length) {
    input.setAttribute("aria-invalid", "true");
    input.setAttribute("aria-describedby", error.id);
  }
  return error;
}

export function clearErrors() {
  for (const error of all("main .problem")) error.remove();
  for (const input of all("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-describedby");
  }
}

const pristine = new WeakMap();

/** For browsers that cannot size a text area by its content. */
function fit(area) {
  if (CSS.supports("field-sizing", "content") || !area.offsetParent) return;
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight + 2}px`;
}

export function prepare() {
  for (const field of all("[data-field]")) {
    if (field.querySelector("[data-undo]")) pristine.set(field, inner(field)[0].cloneNode(true));
  }
  all("textarea").forEach(fit);
}

function restructured(container, focus) {
  all("textarea", container).forEach(fit);
  focus?.focus();
  container.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  const list = target.closest("[data-count]");
  if (target.closest("[data-add]")) {
    const items = list.querySelector(":scope > ul");
    items.append(list.querySelector(":scope > template").content.cloneNode(true));
    restructured(list, inputOf(items.lastElementChild));
  } else if (target.closest("[data-remove]")) {
    target.closest("li").remove();
    restructured(list, list.querySelector(":scope > [data-add]"));
  } else if (target.closest("[data-edit]")) {
    const rendered = target.closest(".rendered");
    rendered.hidden = true;
    all("textarea", rendered.parentElement).forEach(fit);
    inputOf(rendered.parentElement)?.focus();
  } else if (target.closest("[data-undo]")) {
    const field = target.closest("[data-field]");
    inner(field)[0].replaceWith(pristine.get(field).cloneNode(true));
    restructured(field, inputOf(field));
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.matches("textarea")) fit(target);
  const options = target.matches("[type=radio]") && target.closest(CONTROL);
  for (const panel of options ? all(":scope > [data-option]", options) : []) {
    panel.hidden = panel.dataset.option !== target.value;
    all("textarea", panel).forEach(fit);
  }
});

function opened({ target }) {
  const passage = target.querySelector(":scope > .control > [data-passage]");
  if (passage) {
    const area = { defaultValue: passage.textContent, ariaLabel: passage.dataset.passage, dir: "auto" };
    passage.replaceWith(Object.assign(document.createElement("textarea"), area));
  }
  all("textarea", target).forEach(fit);
}

document.addEventListener("toggle", opened, true);
