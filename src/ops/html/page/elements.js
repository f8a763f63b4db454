// Text and elements that the sections share.

const toNumber = (figure) => (figure === "inf" ? Infinity : figure);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const largest = (numbers) => numbers.reduce((most, each) => Math.max(most, each), -Infinity);
const smallest = (numbers) => numbers.reduce((least, each) => Math.min(least, each), Infinity);

function threeDigits(number) {
  const magnitude = Math.abs(number);
  if (magnitude === Infinity) return "inf";
  if (magnitude !== 0 && (magnitude < 1e-4 || magnitude >= 1e6)) return number.toExponential(2);
  return String(magnitude >= 1000 ? Math.round(number) : Number(number.toPrecision(3)));
}

function sizeText(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
  let unit = 0;
  for (; bytes >= 999.5; ++unit) bytes /= 1000;
  return `${threeDigits(bytes)} ${units[unit]}`;
}

const formats = {
  name: String,
  text: String,
  count: (number) => number.toLocaleString("en-US"),
  bytes: sizeText,
  number: (figure) => threeDigits(toNumber(figure)),
  percent: (figure) => (toNumber(figure) === Infinity ? "inf" : `${threeDigits(100 * figure)}%`),
  cosine: (number) => number.toFixed(6),
};
const isText = (kind) => kind === "name" || kind === "text";
const format = (kind, value) => (value === null || value === undefined ? "" : formats[kind](value));

// A child that is a string becomes a text node.
function element(tag, { style, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

const div = (className, ...children) => element("div", { className }, ...children);
const label = (text) => element("div", { className: "label", title: text }, element("bdi", {}, text));
const remark = (text) => element("p", { className: "faint" }, text);
const faint = (text) => element("span", { className: "faint" }, text);
// One remark if there are more than are shown, and otherwise none.
const remarkOfCut = (shown, count, what) =>
  count > shown ? [remark(`Of ${formats.count(count)}, these are the ${shown} ${what}.`)] : [];
const swatch = (background, text) =>
  element("span", {}, element("i", { className: "swatch", style: { background } }), text);

function fill(id, heading, ...children) {
  document.getElementById(id).replaceChildren(element("h2", {}, heading), ...children);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Neighbouring layers share a column where there are too many.
function columnsOf(layers) {
  const first = smallest(layers);
  const last = largest(layers);
  const step = Math.ceil((last - first + 1) / MOST_COLUMNS);
  const range = (column) => [first + column * step, Math.min(first + (column + 1) * step - 1, last)];
  return {
    count: Math.ceil((last - first + 1) / step),
    of: (layer) => Math.floor((layer - first) / step),
    range,
    text: (column) => (step === 1 ? `layer ${first + column}` : `layers ${range(column).join(" to ")}`),
  };
}

const bytesOf = (part) => sum(part.types.map(([, bytes]) => bytes));
const letterOf = (side) => "AB"[data.sides.indexOf(side)];
const hasOneList = new Set(data.roles.map((role) => role.list).filter(Boolean)).size <= 1;

// The lines that name a role. Its list of layers is one of them only if there are several lists.
function captionsOf(role) {
  const { list, name } = data.roles[role];
  return hasOneList ? [name] : [name, list ? `in ${list}` : "in no layer"];
}
