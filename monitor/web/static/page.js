// Keeps a view up to date, and lets charts be read and zoomed. The page works without it.
import { morph } from "./morph.js";

const REFRESH_MS = 15000;
const DRAG_PIXELS = 12;
const all = (selector) => [...document.querySelectorAll(selector)];
let refreshes = 0;

// Returns the view as the daemon draws it now, or else a sentence that says why it cannot be had.
async function fetchView() {
  try {
    const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(REFRESH_MS - 1000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (fresh.getElementById("view")) return fresh;
    const signedOff = response.type === "opaqueredirect" || [200, 401, 403].includes(response.status);
    const why = signedOff ? "Your login has ended." : `The answer was HTTP ${response.status}.`;
    return fresh.querySelector("[data-why]")?.textContent ?? why;
  } catch {
    return "Stationwatch does not answer.";
  }
}

async function refresh() {
  const number = ++refreshes, fresh = await fetchView(), stale = document.getElementById("stale");
  if (number !== refreshes) return; // a later one is under way
  stale.hidden = typeof fresh !== "string";
  stale.querySelector("span").textContent = stale.hidden ? "" : fresh;
  if (!stale.hidden) return;
  for (const id of ["nav", "view"]) morph(document.getElementById(id), fresh.getElementById(id));
  document.title = fresh.title;
  parsed = new WeakMap();
  if (pointed !== null) show(pointed);
}

let parsed = new WeakMap();
const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });
let pointed = null; // the time that every chart gives in figures
let drag = null;

function dataOf(figure) {
  const values = figure?.querySelector(".values");
  if (values && !parsed.has(values)) parsed.set(values, JSON.parse(values.dataset.values));
  return parsed.get(values);
}

function nearest(times, time) {
  return times.reduce((best, at, n) => (Math.abs(at - time) < Math.abs(times[best] - time) ? n : best), 0);
}

function when(time) {
  const format = new Intl.DateTimeFormat("en-GB", {
    timeZone: document.body.dataset.zone, timeZoneName: "short", day: "numeric", month: "short",
    year: "numeric", hour: "2-digit", minute: "2-digit", second: time % 60 ? "2-digit" : undefined,
  });
  return format.format(time * 1000);
}

function show(time) {
  pointed = time;
  for (const values of all(".values")) {
    const figure = values.closest("figure"), data = dataOf(figure), place = nearest(data.times, time);
    figure.querySelector("time").textContent = when(data.times[place]);
    values.querySelectorAll("b").forEach((slot, n) => {
      const value = data.columns[n][place];
      slot.textContent = value === null ? "–" : figures.format(value);
    });
    const cursor = figure.querySelector(".cursor");
    const left = `${(100 * (data.times[place] - data.from)) / (data.to - data.from)}%`;
    cursor.setAttribute("x1", left);
    cursor.setAttribute("x2", left);
    cursor.classList.add("on");
  }
}

function timeAt(chart, x) {
  const data = dataOf(chart.closest("figure")), box = chart.getBoundingClientRect();
  return data.from + Math.min(Math.max((x - box.left) / box.width, 0), 1) * (data.to - data.from);
}

function chartOf(event) {
  const chart = event.target.closest?.(".chart");
  return chart && dataOf(chart.closest("figure")) ? chart : null;
}

function around(link, time, span) {
  const url = new URL(link, location.href);
  url.searchParams.set("at", Math.round(time));
  if (span) url.searchParams.set("span", Math.ceil(span));
  return url;
}

let chosen = null; // by a tap or a click; the links that zoom keep it in the middle

addEventListener("pointerdown", (event) => {
  const chart = chartOf(event);
  if (!chart || event.button) return;
  show(timeAt(chart, event.clientX));
  drag = { chart, x: event.clientX, zooms: event.pointerType === "mouse" };
});

addEventListener("pointermove", (event) => {
  const chart = drag?.chart ?? chartOf(event);
  if (chart) show(timeAt(chart, event.clientX));
  if (!drag?.zooms) return;
  drag.shade ??= document.createElementNS(chart.namespaceURI, "rect");
  chart.append(drag.shade); // again after an update
  const left = Math.min(drag.x, event.clientX) - chart.getBoundingClientRect().left;
  const sizes = { class: "selection", x: left, width: Math.abs(event.clientX - drag.x), height: "100%" };
  for (const [name, value] of Object.entries(sizes)) drag.shade.setAttribute(name, value);
});

for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => {
    const ended = drag;
    drag = null;
    ended?.shade?.remove();
    if (!ended || type === "pointercancel") return;
    const [first, last] = [ended.x, event.clientX].map((x) => timeAt(ended.chart, x));
    const link = document.querySelector("a[data-zoom]");
    if (link && ended.zooms && Math.abs(event.clientX - ended.x) > DRAG_PIXELS) {
      location.href = around(link.href, (first + last) / 2, Math.abs(last - first));
    } else {
      chosen = last;
    }
  });
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-zoom]");
  if (link && chosen !== null) link.href = around(link.href, chosen);
});

if (document.getElementById("stale")) {
  // What was just done is said once, and not again at a reload.
  const url = new URL(location.href);
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
  setInterval(() => document.hidden || refresh(), REFRESH_MS);
  addEventListener("visibilitychange", () => document.hidden || refresh());
}
