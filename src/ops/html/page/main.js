// The header and the metadata, and the drawing of the whole.

function drawHeader() {
  const names = data.sides.map((side) => side.name);
  document.title = names.join(" vs ");
  const describe = (side) =>
    `${side.format}, ${formats.count(side.tensors)} tensors, ${sizeText(sum(side.components.map(bytesOf)))}`;
  const line = (side) =>
    element("p", {}, ...(isDiff ? [element("b", {}, letterOf(side)), ` ${side.name} `] : []), faint(describe(side)));
  const fact = ([text, kind, value]) => div("", element("b", {}, format(kind, value)), faint(text));
  document.querySelector("header").append(
    element("h1", {}, isDiff ? "How B differs from A" : names[0]),
    ...data.sides.map(line),
    div("facts", ...data.facts.map(fact)),
    ...(data.note ? [element("p", { className: "note" }, data.note)] : []));
}

function drawMetadata() {
  if (data.metadata.length === 0) return;
  const line = (tag, texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text ?? "(absent)")));
  const cut = remarkOfCut(MOST_KEYS, data.metadata.length, "first keys");
  fill("metadata", isDiff ? "Metadata that differs" : "Metadata", element("table", {},
    line("th", isDiff ? ["key", "A", "B"] : ["key", "value"]),
    ...data.metadata.slice(0, MOST_KEYS).map((row) => line("td", row))), ...cut);
}

drawHeader();
drawMap();
drawComponents();
drawTypes();
drawHistograms();
const table = new TensorTable();
drawMetadata();
