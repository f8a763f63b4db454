// The table of tensors, which shows one page of rows at a time.

// In a row, the values follow the role, the layer and the charts.
const FIRST_VALUE = 3;

class TensorTable {
  constructor() {
    this.sorted = data.rows;
    this.picks = null;
    this.search = element("input", {
      type: "search",
      placeholder: "Search names and types; * matches anything",
      ariaLabel: "Search",
      oninput: () => this.filter(),
    });
    this.choice = element("button", { hidden: true, onclick: () => this.showOnly("", null) });
    this.position = faint("");
    this.previous = element("button", { onclick: () => this.showFrom(this.first - ROWS_IN_PAGE) }, "Previous");
    this.next = element("button", { onclick: () => this.showFrom(this.first + ROWS_IN_PAGE) }, "Next");
    this.headings = data.columns.map(([text, kind], column) => {
      const button = element("button", { onclick: () => this.sortBy(column) }, text);
      return element("th", { className: isText(kind) ? "" : "figure" }, button);
    });
    this.body = element("tbody");
    this.textIndices = data.columns.flatMap(([, kind], column) => (isText(kind) ? [FIRST_VALUE + column] : []));
    fill("tensors", "Tensors", div("controls", this.search, this.choice, this.previous, this.next, this.position),
      div("scroll", element("table", {}, element("thead", {}, element("tr", {}, ...this.headings)), this.body)));
    this.sortBy(isDiff ? 1 : 0);
  }

  // Figures begin with the greatest, and a second click turns the order round. Rows without a
  // value come last either way.
  sortBy(column) {
    const kind = data.columns[column][1];
    const heading = this.headings[column];
    const descends = heading.ariaSort ? heading.ariaSort === "ascending" : !isText(kind);
    for (const each of this.headings) each.ariaSort = null;
    heading.ariaSort = descends ? "descending" : "ascending";
    const keys = data.rows.map((row, index) => {
      const value = row[FIRST_VALUE + column] ?? null;
      return kind === "name" ? index : kind === "text" ? value : toNumber(value);
    });
    const sign = descends ? -1 : 1;
    const order = keys.map((_, index) => index).sort((a, b) =>
      (keys[a] === null) - (keys[b] === null) || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    this.sorted = order.map((index) => data.rows[index]);
    this.filter();
  }

  showOnly(text, picks) {
    this.picks = picks;
    this.choice.hidden = !picks;
    this.choice.textContent = `${text} \u00d7`;
    this.search.value = "";
    this.filter();
    document.getElementById("tensors").scrollIntoView();
  }

  // Each word must be in one of the row's texts.
  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.split("*"));
    const has = (text, pieces) => {
      let from = 0;
      return pieces.every((piece) => {
        const found = text.indexOf(piece, from);
        from = found + piece.length;
        return found >= 0;
      });
    };
    this.shown = this.sorted.filter((row) => (!this.picks || this.picks(row[0], row[1])) &&
      words.every((pieces) => this.textIndices.some((index) => has(row[index].toLowerCase(), pieces))));
    this.showFrom(0);
  }

  showFrom(first) {
    this.first = first;
    const rows = this.shown.slice(first, first + ROWS_IN_PAGE);
    this.body.replaceChildren(...rows.map((row) => this.line(row)));
    this.position.textContent = rows.length === 0 ? "No tensor matches"
      : `${formats.count(first + 1)} to ${formats.count(first + rows.length)} of ${formats.count(this.shown.length)}`;
    this.previous.disabled = first === 0;
    this.next.disabled = first + rows.length === this.shown.length;
  }

  line(row) {
    const cells = data.columns.map(([, kind], column) =>
      element("td", { className: isText(kind) ? "" : "figure" }, format(kind, row[FIRST_VALUE + column])));
    const line = element("tr", { className: "tensor", onclick: () => this.toggleHistograms(line, row) }, ...cells);
    return line;
  }

  // A page of very many tensors has only their roles' histograms.
  toggleHistograms(line, [role, , own]) {
    if (line.nextSibling?.className === "opened") return line.nextSibling.remove();
    const charts = own ?? data.histograms.find((each) => each[0] === role)?.[1];
    if (!charts) return;
    const subject = own ? [] : ["of its whole role:", ...captionsOf(role)];
    const figures = [valuesChart([isDiff ? "A and B" : "Values", ...subject], charts)];
    if (isDiff) figures.push(differenceChart(["B \u2212 A", ...subject], charts));
    const cell = element("td", { colSpan: data.columns.length }, div("histograms", ...figures));
    line.after(element("tr", { className: "opened" }, cell));
  }
}

