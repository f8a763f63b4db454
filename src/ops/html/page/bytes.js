// Bytes by component, and types by layer. A part is anything that has `types`, as [name, bytes].

const TYPE_COLOURS = ["#3b6fd4", "#e8833a", "#3aa776", "#c4508f", "#8a56c2", "#d4b13b", "#45b3c4", "#8c6d52"];
const COLOUR_OF_OTHER_TYPES = "#8b94a3";

const largestFirst = (a, b) => bytesOf(b) - bytesOf(a);

function joined(parts) {
  const bytesByType = new Map();
  for (const [type, bytes] of parts.flatMap((part) => part.types)) {
    bytesByType.set(type, (bytesByType.get(type) ?? 0) + bytes);
  }
  return { types: [...bytesByType] };
}

// The types that hold the most bytes get the colours, which mean the same on both sides.
const allComponents = data.sides.flatMap((side) => side.components);
const typesBySize = joined(allComponents).types.sort((a, b) => b[1] - a[1]).map(([type]) => type);
const colouredTypes = typesBySize.slice(0, TYPE_COLOURS.length);

function segmentsOf(part, subject) {
  const segment = (name, background, types) => {
    const bytes = bytesOf({ types });
    const title = `${subject}: ${sizeText(bytes)} of ${name}`;
    return bytes === 0 ? [] : [element("div", { title, style: { flex: `${bytes} 0 0`, background } })];
  };
  const ofType = (name, index) => segment(name, TYPE_COLOURS[index], part.types.filter(([type]) => type === name));
  const others = part.types.filter(([type]) => !colouredTypes.includes(type));
  return [...colouredTypes.flatMap(ofType), ...segment("other types", COLOUR_OF_OTHER_TYPES, others)];
}

function typeLegend() {
  const swatches = colouredTypes.map((type, index) => swatch(TYPE_COLOURS[index], type));
  if (typesBySize.length > colouredTypes.length) swatches.push(swatch(COLOUR_OF_OTHER_TYPES, "other types"));
  return div("legend", ...swatches);
}

// A bar for each side of each of the largest components, and then for the rest together.
function componentBars() {
  const names = [...new Set([...allComponents].sort(largestFirst).map((component) => component.name))];
  const named = names.slice(0, names.length > MOST_BARS ? MOST_BARS - 1 : MOST_BARS);
  const barsOf = (name, picks) =>
    data.sides.map((side) => ({ name, side, ...joined(side.components.filter(picks)) }));
  const bars = named.flatMap((name) => barsOf(name, (component) => component.name === name));
  if (named.length === names.length) return bars;
  const rest = `${formats.count(names.length - named.length)} others`;
  return [...bars, ...barsOf(rest, (component) => !named.includes(component.name))];
}

function drawComponents() {
  const bars = componentBars();
  if (bars.length === 0) return;
  const longest = Math.max(largest(bars.map(bytesOf)), 1);
  const cellsOf = (bar) => {
    const style = { width: `${(100 * bytesOf(bar)) / longest}%` };
    return [
      label(bar.side === data.sides[0] ? bar.name : ""),
      element("div", { className: "bar", style }, ...segmentsOf(bar, bar.name)),
      div("figure", sizeText(bytesOf(bar)), faint(isDiff ? ` ${letterOf(bar.side)}` : "")),
    ];
  };
  fill("components", "Bytes by component", div("bars", ...bars.flatMap(cellsOf)), typeLegend());
}

function typesOfList(side, list, layers) {
  const columns = columnsOf(layers.map((each) => each.layer));
  const byColumn = groupBy(layers, (each) => columns.of(each.layer));
  const stacks = Array.from({ length: columns.count }, (_, column) => joined(byColumn.get(column) ?? []));
  const tallest = Math.max(largest(stacks.map(bytesOf)), 1);
  const drawn = (stack, column) => {
    const style = { height: `${(100 * bytesOf(stack)) / tallest}%` };
    return element("div", { className: "column", style }, ...segmentsOf(stack, columns.text(column)));
  };
  const ends = [...new Set([0, columns.count - 1])].map((column) => element("span", {}, columns.text(column)));
  const style = { maxWidth: `${49 * Math.max(columns.count, 3)}px` };
  return [
    element("h3", {}, isDiff ? `${letterOf(side)}: ` : "", `${list} `, faint(`up to ${sizeText(tallest)}`)),
    element("div", { style }, div("columns", ...stacks.map(drawn)), div("axis", ...ends)),
  ];
}

function typesOfSide(side) {
  const lists = [...groupBy(side.layers, (each) => each.list)];
  lists.sort((a, b) => largestFirst(joined(a[1]), joined(b[1])));
  return [
    ...lists.slice(0, MOST_LISTS).flatMap(([list, layers]) => typesOfList(side, list, layers)),
    ...remarkOfCut(MOST_LISTS, lists.length, "lists of layers with the most bytes"),
  ];
}

function drawTypes() {
  const charts = data.sides.flatMap(typesOfSide);
  if (charts.length > 0) fill("types", "Types by layer", ...charts, typeLegend());
}
