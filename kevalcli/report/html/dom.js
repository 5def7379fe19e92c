// Elements and figures. Strings only ever become text nodes, so nothing that a submission wrote is parsed as HTML.

const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child != null && child !== false) node.append(child);
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const tint = (colour) => `--c: var(--${colour})`;
const dot = (colour) => el("span", { class: "dot", style: tint(colour) });
const legend = (items) => el("div", { class: "legend" }, items.map(([c, text]) => el("span", {}, dot(c), text)));
const empty = (text) => el("p", { class: "empty" }, text);

const whole = new Intl.NumberFormat("en").format;
const digits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }).format;
const brief = (value) => String(Number(value.toPrecision(4)));
const orBlank = (format) => (value) => (value == null ? "" : format(value));

const scaled = (units, format) =>
  orBlank((milli) => {
    if (milli === 0) return "0";
    const step = milli < 0.9995 ? 0 : milli < 999.5 ? 1 : 2;
    return `${format(milli * 1000 ** (1 - step))} ${units[step]}`;
  });
const duration = scaled(["µs", "ms", "s"], digits);
const energy = scaled(["µJ", "mJ", "J"], digits);
const durationTick = scaled(["µs", "ms", "s"], brief);
const energyTick = scaled(["µJ", "mJ", "J"], brief);
const factor = (value) => (value >= 0.1 && value < 10 ? value.toFixed(2) : digits(value));
const ratio = orBlank((value) => `${factor(value)}x`);
const ratioTick = (value) => `${brief(value)}x`;
const natural = new Intl.Collator("en", { numeric: true }).compare;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return groups;
}

// Math.min(...values) overflows the stack on a long list.
const extent = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);

const isFragilePass = (row) => row.status === "ok" && row.robust === false;
const verdict = (row) => (isFragilePass(row) ? "ok, but fragile" : row.status);

function pill(row) {
  const colour = isFragilePass(row) ? "warn" : row.status === "ok" ? "good" : row.unjudged ? "muted" : "bad";
  return el("span", { class: "pill", style: tint(colour) }, verdict(row));
}

async function unpack(id) {
  const text = atob($(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
