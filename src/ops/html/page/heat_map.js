// The map of layers against roles.

const HEAT = ["#fdf0b8", "#fbc55f", "#f48a3c", "#d8492f", "#a81d4d", "#6d1475"];

function heatColour(share) {
  const position = Math.min(Math.max(share, 0), 1) * (HEAT.length - 1);
  const below = Math.min(Math.floor(position), HEAT.length - 2);
  const channel = (colour, index) => parseInt(colour.substr(1 + 2 * index, 2), 16);
  const mixed = [0, 1, 2].map((index) => {
    const [from, to] = [channel(HEAT[below], index), channel(HEAT[below + 1], index)];
    return Math.round(from + (to - from) * (position - below));
  });
  return `rgb(${mixed.join(",")})`;
}

// The rule is that of the library's HeatScale. The page needs its own, since the reader chooses the
// figures.
function heatScale(figures) {
  const shown = figures.filter((figure) => figure > 0 && figure < Infinity);
  const high = shown.length > 0 ? largest(shown) : 1;
  const low = Math.max(Math.min(smallest(shown), high / 2), high / 1000);
  const colour = (figure) => {
    if (figure === 0) return "var(--rule)";
    if (figure === Infinity) return "var(--alarm)";
    return heatColour(Math.log(figure / low) / Math.log(high / low));
  };
  return { low, high, colour, isEmpty: shown.length === 0 };
}

// Each has a role, the figure of the whole role, and a [layer, figure] for each layer.
function mapRows(measure) {
  const known = data.cells.filter((cell) => cell[2][measure] !== null);
  return [...groupBy(known, (cell) => cell[0])].map(([role, cells]) => {
    const figures = cells.map((cell) => [cell[1], toNumber(cell[2][measure])]);
    const whole = figures.find(([layer]) => layer < 0);
    const layers = figures.length > 1 ? figures.filter((each) => each !== whole) : figures;
    return { role, whole: whole[1], layers };
  }).sort((a, b) => a.role - b.role);
}

function mapOfList(list, rows, kind, scaleOf) {
  const columns = columnsOf(rows.flatMap((row) => row.layers.map(([layer]) => layer)));
  const grid = div("map");
  grid.style.gridTemplateColumns = `min(190px, 26vw) repeat(${columns.count}, minmax(0, 36px)) 72px`;
  if (list) {
    const tickStep = [1, 2, 4, 8].find((step) => columns.count / step <= Math.min(innerWidth / 36, 32)) ?? 16;
    const tick = (_, column) => div("axis", column % tickStep ? "" : String(columns.range(column)[0]));
    grid.append(div("axis", label(list)), ...Array.from({ length: columns.count }, tick), div("figure axis", "all"));
  }
  for (const row of rows) {
    const name = row.role === null ? "whole layer" : data.roles[row.role].name;
    const figures = Array(columns.count).fill(null);
    for (const [layer, figure] of row.layers) {
      figures[columns.of(layer)] = Math.max(figures[columns.of(layer)] ?? 0, figure);
    }
    const scale = scaleOf(row);
    const isOfRow = (role) => (row.role === null ? data.roles[role]?.list === list : role === row.role);
    const cell = (figure, column) => {
      if (figure === null) return div("");
      const place = list ? `${name}, ${columns.text(column)}` : name;
      return element("div", {
        className: "cell",
        title: `${place}: ${format(kind, figure)}`,
        style: { background: scale.colour(figure) },
        onclick: () => table.showOnly(place, (role, layer) => isOfRow(role) && columns.of(layer) === column),
      });
    };
    grid.append(label(name), ...figures.map(cell), div("figure", format(kind, row.whole)));
  }
  return grid;
}

function mapBody(measure, scalesEachRole) {
  const kind = data.measures[measure][1];
  const all = mapRows(measure);
  const kept = new Set([...all].sort((a, b) => b.whole - a.whole || 0).slice(0, MOST_MAP_ROWS));
  const rows = all.filter((row) => kept.has(row));
  const figuresOf = (row) => row.layers.map(([, figure]) => figure);
  const figures = rows.flatMap(figuresOf);
  const scale = heatScale(figures);
  const scaleOf = (row) => (scalesEachRole ? heatScale(figuresOf(row)) : scale);

  const grids = [...groupBy(rows, (row) => data.roles[row.role].list)].map(([list, ofList]) => {
    const layers = (data.layers ?? []).filter((layer) => layer[0] === list)
      .map(([, layer, ofLayer]) => [layer, toNumber(ofLayer[measure])]);
    const sums = layers.length > 0 ? [{ role: null, whole: null, layers }] : [];
    return mapOfList(list, [...ofList, ...sums], kind, scaleOf);
  });
  const ramp = element("span", { className: "ramp", style: { background: `linear-gradient(90deg, ${HEAT})` } });
  const ends = scalesEachRole ? ["least", "most"] : [scale.low, scale.high].map(formats[kind]);
  const legend = div("legend",
    ...(scale.isEmpty ? [] : [ends[0], ramp, element("span", {}, ends[1])]),
    ...(figures.includes(0) ? [swatch("var(--rule)", isDiff ? "equal" : "0")] : []),
    ...(figures.includes(Infinity) ? [swatch("var(--alarm)", isDiff ? "infinite" : "has NaN or Inf")] : []));
  return [...grids, legend, ...remarkOfCut(rows.length, all.length, "roles with the highest figures")];
}

function drawMap() {
  if (data.cells.length === 0) return;
  const body = div("");
  const redraw = () => body.replaceChildren(...mapBody(measure.selectedIndex, byRole.checked));
  const measure = element("select", { onchange: redraw, hidden: data.measures.length === 1, ariaLabel: "Measure" },
    ...data.measures.map(([text]) => element("option", {}, text)));
  const byRole = element("input", { type: "checkbox", onchange: redraw });
  fill("map", isDiff ? "Relative error by layer and role" : "Layers and roles",
    div("controls", measure, element("label", {}, byRole, " Colour each role by itself"),
      faint("Click a cell to list its tensors.")), body);
  redraw();
}

