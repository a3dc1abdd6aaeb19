// Sends forms without leaving the page, so that a refusal loses nothing, and keeps pages up to date.
// Only HTML that the server's templates escaped is ever parsed here.

import { Reading, all, clearErrors, isChanged, prepare, showError } from "./controls.js";
import { follow, markRunning } from "./live.js";

const one = (selector, root = document) => root.querySelector(selector);
const UNREACHABLE = "The server cannot be reached. What you typed is still here.";
const POLL_MS = { running: 700, otherwise: 3000 };
const TYPING_MS = 250;

let stream, typingTimer, toastTimer, pollTimer, shownList;
let isSending = false;
let isLeaving = false;
/** Counts edits and sendings, so that a late reply about an earlier one is dropped. */
let turn = 0;
/** Answers by question. They are put back if the question survives a failed run, or is asked again unchanged. */
const keptAnswers = new Map();

async function call(url, body) {
  const headers = { "content-type": "application/json", "x-csrf": one("meta[name=csrf]").content };
  try {
    const response = await fetch(url, body && { method: "POST", headers, body: JSON.stringify(body) });
    const isJson = response.headers.get("content-type")?.includes("json");
    if (isJson) return { ok: response.ok, ...(await response.json()) };
    return response.ok ? { ok: true, html: await response.text() } : { message: UNREACHABLE };
  } catch {
    return { message: UNREACHABLE };
  }
}

function toast(text) {
  clearTimeout(toastTimer);
  one(".toast").textContent = text ?? "";
  toastTimer = setTimeout(() => (one(".toast").textContent = ""), 2000 + 50 * (text ?? "").length);
}

// --- Forms ---

const hasTyping = () => all("[data-field], [data-question]", one("main")).some(isChanged);

function describe(form) {
  const reading = new Reading();
  const fields = all("[data-field]", form).filter((field) => form.dataset.graph || isChanged(field));
  const body = {
    ...form.dataset,
    ...Object.fromEntries(new FormData(form)),
    fields: Object.fromEntries(fields.map((f) => [f.dataset.field, reading.entry(one("[data-kind]", f))])),
    answers: Object.fromEntries(all("[data-question]", form).map((q) => [q.dataset.question, reading.entry(q)])),
  };
  return { body, places: reading.places };
}

/** Shows why a request was refused, and returns the element that says so. */
function explain(form, reply, places, button) {
  if (reply.stale) {
    const holder = one("[data-stale]", form);
    holder.innerHTML = reply.stale;
    holder.dataset.head = reply.head;
    return holder.firstElementChild;
  }
  const near = button?.closest(".actions, .bar")?.lastElementChild ?? one(".bar > :last-child", form);
  return showError(places[reply.at] ?? near ?? form, reply.message);
}

async function send(form, button) {
  if (isSending) return;
  const { body, places } = describe(form);
  isSending = true;
  turn += 1;
  clearTimeout(typingTimer);
  const focused = document.activeElement;
  form.inert = true; // What was typed from here on would not be saved.
  const reply = await call(button?.getAttribute("formaction") ?? form.action, body);
  clearErrors();
  if (reply.ok) await arrive(form, reply, button);
  form.inert = isSending = false;
  if (reply.ok) return;
  const said = explain(form, reply, places, button);
  said.closest("details")?.setAttribute("open", "");
  (reply.stale ? said : (one("textarea, input, select", places[reply.at] ?? said) ?? focused)).focus();
  said.scrollIntoView({ block: reply.stale ? "start" : "center" });
}

async function arrive(form, { go, notice }, button) {
  if (!form.dataset.thread || go !== location.pathname) {
    isLeaving = true;
    sessionStorage.setItem("notice", notice ?? "");
    return location.assign(go);
  }
  for (const question of all("[data-question]", form)) keptAnswers.set(question.dataset.question, question);
  await refresh();
  toast(notice);
  if (!button?.hasAttribute("data-saves")) scrollTo(0, 0);
  one("[data-late-edits], [data-outdated]")?.scrollIntoView({ block: "nearest" });
  one("main").focus({ preventScroll: true });
}

/** Scrolls to a diff that has just appeared, if the control being typed in stays in sight too. */
function reveal(diff) {
  const control = document.activeElement;
  if (!diff.parentElement.contains(control)) return;
  const bottom = innerHeight - parseFloat(getComputedStyle(document.documentElement).scrollPaddingBottom);
  const needed = diff.getBoundingClientRect().bottom - bottom;
  if (needed > 0 && needed <= control.getBoundingClientRect().top) scrollBy(0, needed);
}

/** Asks the server what the edits so far amount to: a diff and, for a correction, a forecast. */
async function review(form) {
  const asked = ++turn;
  const { body, places } = describe(form);
  const reply = await call(`${form.dataset.thread}/${form.dataset.watch}`, body);
  if (asked !== turn) return;
  clearErrors();
  if (!reply.ok) return explain(form, reply, places);
  for (const holder of all(".field-diff", form)) {
    const name = holder.parentElement.dataset.field;
    const isNew = !holder.hasChildNodes();
    holder.innerHTML = Object.hasOwn(reply.diffs, name) ? reply.diffs[name] : "";
    if (isNew && holder.hasChildNodes()) reveal(holder);
  }
  const forecast = one("[data-forecast]", form);
  if (forecast) {
    forecast.blank ??= forecast.innerHTML;
    forecast.innerHTML = reply.forecast ?? forecast.blank;
    one("[data-confirm]", form).disabled = !reply.forecast;
  }
}

function edited(form) {
  for (const field of all("[data-field]", form)) field.classList.toggle("changed", isChanged(field));
  form.classList.toggle("dirty", one(".changed", form) !== null);
  one("[data-confirm]", form)?.setAttribute("disabled", "");
  turn += 1;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => review(form), TYPING_MS);
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("input", ({ target }) => {
  const form = target.closest("form");
  if (form?.dataset.thread && target.closest("[data-field], [name=later_runs]")) edited(form);
  else if (target.closest("[data-kind]")) clearErrors();
  else if (target.name === "q" && one("[data-list]")) {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
    pollSoon(TYPING_MS);
  }
});

document.addEventListener("click", (event) => {
  // By the second half of a double click, the same button may stand for the next pause.
  if (event.detail > 1 && event.target.closest("button.primary")) return event.preventDefault();
  const button = event.target.closest("[data-accept], [data-discard], [data-whole]");
  if (button?.matches("[data-accept]")) {
    button.form.dataset.expect = button.closest("[data-stale]").dataset.head;
    if (button.type === "button") {
      edited(button.form);
      button.closest("[data-stale]").replaceChildren();
    }
  } else if (button?.matches("[data-discard]")) {
    isLeaving = button.dataset.discard === "mine";
    location.assign(button.form.dataset.thread);
  } else if (button) {
    const query = new URLSearchParams(location.search);
    query.set("whole", "1");
    button.search = query;
  }
});

addEventListener("beforeunload", (event) => {
  if (!isLeaving && one("[data-thread]") && hasTyping()) event.preventDefault();
});

// --- Keys ---

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const form = target.closest("[data-thread], [data-graph]") ?? one("[data-thread]");
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && form) {
    event.preventDefault();
    // Someone who has typed a reason for rejecting does not mean to approve.
    const buttons = all(target.closest(".rejecting[open]") ? ".rejecting button" : "button.primary", form);
    buttons.findLast((button) => button.offsetParent)?.click();
  } else if (key === "Enter" && target.matches("[data-thread] input")) {
    event.preventDefault(); // Otherwise Enter in a number would approve the thread.
  } else if (target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) {
    return;
  } else if (key === "/" && one("[name=q]")) {
    event.preventDefault();
    one("[name=q]").focus();
  } else if (key === "j" || key === "k") {
    const rows = all("[data-row]");
    rows[Math.max(rows.indexOf(target) + (key === "j" ? 1 : -1), 0)]?.focus();
  }
});

// --- Keeping up to date ---

/** All that a question says, so that an answer is put back only beside the very same words. */
const wording = (question) => all("h2, h3, .prose, .diff", question).map((part) => part.textContent).join("\n");

async function refresh(isWanted = () => true) {
  const { html } = await call(location.href);
  if (!isWanted()) return;
  const main = html && one("main", new DOMParser().parseFromString(html, "text/html"));
  if (!main) {
    isLeaving = true;
    return location.reload();
  }
  one("main").replaceChildren(...main.childNodes);
  for (const question of all("[data-question]")) {
    const kept = keptAnswers.get(question.dataset.question);
    if (kept && wording(kept) === wording(question)) question.replaceWith(kept);
  }
  if (!one("[data-tokens], [data-outdated]")) keptAnswers.clear();
  begin();
}

async function pollThread(form) {
  const reply = await call(`${form.dataset.thread}/pulse`);
  if (!reply.ok || isSending || !form.isConnected) return reply;
  if (reply.stamp === form.dataset.stamp) {
    if (reply.next && one("[data-tokens]")) markRunning(reply.next);
    return reply;
  }
  // A page that someone may be about to approve must not change under their hand.
  const isInUse = hasTyping() || one(form.dataset.step ? "[data-kind]" : ".ask button", form);
  if (!isInUse) {
    await refresh(() => form.isConnected && !hasTyping());
  } else {
    const { body, places } = describe(form);
    const news = await call(`${form.dataset.thread}/news`, body);
    if (news.stale && !isSending) {
      if (explain(form, news, places).getBoundingClientRect().top < 0) toast("This thread has changed. See above.");
      form.dataset.stamp = reply.stamp;
    }
  }
  return reply;
}

async function pollList(list) {
  const query = location.search;
  const reply = await call(list.dataset.list + query);
  if (reply.ok && reply.html !== shownList && query === location.search) {
    const focused = list.contains(document.activeElement) && document.activeElement.href;
    list.innerHTML = shownList = reply.html;
    all("a", list).find((link) => link.href === focused)?.focus({ preventScroll: true });
    annotate();
  }
  return reply;
}

async function poll() {
  const [list, form] = [one("[data-list]"), one("[data-thread]")];
  if (!list && !form) return;
  if (list || !document.hidden) {
    const reply = await (list ? pollList(list) : pollThread(form));
    Object.assign(one(".offline"), { hidden: Boolean(reply.ok), textContent: reply.message ?? "" });
  }
  pollSoon();
}

function pollSoon(delay = one("[data-tokens]") ? POLL_MS.running : POLL_MS.otherwise) {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, delay);
}

function annotate() {
  for (const time of all("time")) time.title = new Date(time.dateTime).toLocaleString();
  const waiting = one("[data-waiting]")?.dataset.waiting;
  if (waiting) document.title = `${waiting === "0" ? "" : `(${waiting}) `}Inbox · Redraft`;
}

function begin() {
  prepare();
  annotate();
  stream?.close();
  stream = one("[data-tokens]") && follow(one("[data-tokens]"), () => pollSoon(0));
  pollSoon(stream ? 100 : undefined);
}

document.addEventListener("visibilitychange", () => document.hidden || pollSoon(0));
toast(sessionStorage.getItem("notice"));
sessionStorage.removeItem("notice");
begin();
