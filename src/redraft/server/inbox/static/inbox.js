// Sends forms without leaving the page, so that a refusal loses nothing, and keeps pages up to date.
// Only HTML that the server's templates escaped is ever parsed here.

import { Reading, clearErrors, isChanged, prepare, showError } from "./controls.js";
import "./keys.js";
import { narrow, pollList, returnToRow } from "./list.js";
import { follow, markRunning } from "./live.js";
import { showFound } from "./origin.js";
import { all, annotate, call, fill, one, rememberFocus, toast } from "./shared.js";

const POLL_MS = { running: 700, otherwise: 3000 };
const TYPING_MS = 250;

let stream, typingTimer, pollTimer;
let isSending = false;
let isLeaving = false;
/** Counts edits and sendings, so that a late reply about an earlier one is dropped. */
let turn = 0;
/** Answers by question. They are put back if the question survives a failed run, or is asked again unchanged. */
const keptAnswers = new Map();

// --- Forms ---

const hasTyping = () => all("[data-field], [data-question]", one("main")).some(isChanged);

/** An address under the form's thread, which keeps the list that the person came from. */
function addressOf(form, path = "") {
  const list = new URLSearchParams(location.search).get("list");
  return form.dataset.thread + path + (list ? `?${new URLSearchParams({ list })}` : "");
}

function describe(form) {
  const reading = new Reading();
  const fields = all("[data-field]", form).filter((field) => form.dataset.graph || isChanged(field));
  const body = {
    ...form.dataset,
    ...Object.fromEntries(new FormData(form)),
    allow: new FormData(form).getAll("allow"),
    fields: Object.fromEntries(fields.map((f) => [f.dataset.field, reading.entry(one("[data-kind]", f))])),
    answers: Object.fromEntries(all("[data-question]", form).map((q) => [q.dataset.question, reading.entry(q)])),
  };
  return { body, places: reading.places };
}

/** Shows why a request was refused, and returns the element that says so. */
function explain(form, reply, places, button) {
  if (reply.stale) {
    fill(one("[data-stale]", form), reply.stale);
    return one(".stale", form);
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
  const [focused, refocus] = [document.activeElement, rememberFocus(one("main"))];
  form.inert = true; // What was typed from here on would not be saved.
  const reply = await call(button?.getAttribute("formaction") ?? form.action, body);
  clearErrors();
  if (reply.ok) await arrive(form, reply, button?.hasAttribute("data-saves") && refocus);
  if (reply.ok && isLeaving) return; // Until the next page has come, this one must send nothing more.
  form.inert = isSending = false;
  if (reply.ok) return;
  const said = explain(form, reply, places, button);
  said.closest("details")?.setAttribute("open", "");
  (reply.stale ? said : (one("textarea, input, select", places[reply.at] ?? said) ?? focused)).focus();
  said.scrollIntoView({ block: reply.stale ? "start" : "center" });
}

/** Shows the result of a form. Given `refocus`, the person stays where they were on the page. */
async function arrive(form, { go, notice }, refocus) {
  if (!form.dataset.thread || new URL(go, location).pathname !== location.pathname) {
    isLeaving = true;
    sessionStorage.setItem("notice", notice ?? "");
    return location.assign(go);
  }
  for (const question of all("[data-question]", form)) keptAnswers.set(question.dataset.question, question);
  await refresh();
  toast(notice);
  if (!refocus) scrollTo(0, 0);
  one("[data-late-edits], [data-outdated]")?.scrollIntoView({ block: "nearest" });
  if (!refocus || !refocus()) one("main").focus({ preventScroll: true });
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
  const reply = await call(addressOf(form, `/${form.dataset.watch}`), body);
  if (asked !== turn) return;
  clearErrors();
  if (reply.stale) warn(form, reply);
  else if (!reply.ok) explain(form, reply, places);
  if (!reply.ok) return;
  showDiffs(form, reply);
  const forecast = one("[data-forecast]", form);
  if (forecast) {
    forecast.blank ??= forecast.innerHTML;
    fill(forecast, reply.forecast ?? forecast.blank);
    one("[data-confirm]", form).disabled = !reply.forecast;
  }
}

/** Shows what others have done meanwhile, and says so if that is new and out of sight. */
function warn(form, reply) {
  const gist = () => ["head", "contested"].map((name) => one(".stale", form)?.dataset[name]).join();
  const before = gist();
  const isAbove = explain(form, reply).getBoundingClientRect().top < 0;
  if (isAbove && gist() !== before) toast("This thread has changed. See above.");
}

function showDiffs(form, reply) {
  for (const holder of all(".field-diff", form)) {
    const name = holder.parentElement.dataset.field;
    const isNew = !holder.hasChildNodes();
    holder.innerHTML = Object.hasOwn(reply.diffs, name) ? reply.diffs[name] : "";
    if (isNew && holder.hasChildNodes()) reveal(holder);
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
  if (form?.dataset.thread && target.closest("[data-field], [name=later_runs], [name=allow]")) edited(form);
  else if (target.closest("[data-kind]")) clearErrors();
  else if (form?.matches("[data-filters]")) {
    narrow(form);
    pollSoon(TYPING_MS);
  }
});

document.addEventListener("click", (event) => {
  if (event.defaultPrevented) return;
  const button = event.target.closest("[data-accept], [data-discard], [data-whole]");
  if (button?.matches("[data-accept]")) {
    const { head, contested } = button.closest(".stale").dataset;
    Object.assign(button.form.dataset, { expect: head, contested });
    if (button.type === "button") {
      edited(button.form);
      fill(button.closest("[data-stale]"), "");
    }
  } else if (button?.matches("[data-discard]")) {
    isLeaving = button.dataset.discard === "mine";
    location.assign(addressOf(button.form));
  } else if (button) {
    const query = new URLSearchParams(location.search);
    query.set("whole", "1");
    button.search = query;
  }
});

addEventListener("beforeunload", (event) => {
  if (!isLeaving && one("[data-thread]") && hasTyping()) event.preventDefault();
});

// A page that comes back from the browser's memory may have been left while it was sending.
addEventListener("pageshow", (event) => event.persisted && isLeaving && location.reload());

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
  const refocus = rememberFocus(one("main"));
  one("main").replaceChildren(...main.childNodes);
  for (const question of all("[data-question]")) {
    const kept = keptAnswers.get(question.dataset.question);
    if (kept && wording(kept) === wording(question)) question.replaceWith(kept);
  }
  if (!one("[data-tokens], [data-outdated]")) keptAnswers.clear();
  begin();
  refocus();
}

async function pollThread(form) {
  const reply = await call(`${form.dataset.thread}/pulse`);
  if (reply.ok) fill(one("[data-holder]"), reply.holder);
  if (!reply.ok || isSending || !form.isConnected) return reply;
  if (reply.stamp === form.dataset.stamp) {
    if (reply.next && one("[data-tokens]")) markRunning(reply.next);
    return reply;
  }
  // A page that someone may be about to approve must not change under their hand.
  const isInUse = hasTyping() || one(form.dataset.watch === "preview" ? "[data-kind]" : ".ask button", form);
  if (!isInUse) {
    await refresh(() => form.isConnected && !hasTyping());
  } else {
    const asked = turn;
    const news = await call(addressOf(form, "/news"), describe(form).body);
    if (asked !== turn) return reply;
    if (news.go) {
      await arrive(form, news, rememberFocus(one("main"))); // It was this page's own save, whose reply was lost.
    } else if (news.stale) {
      warn(form, news);
      form.dataset.stamp = reply.stamp;
    }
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
returnToRow();
showFound();
document.documentElement.classList.add("ready");
if (one("[data-thread]") && hasTyping()) edited(one("[data-thread]"));
