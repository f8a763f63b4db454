// The histograms of the roles, and of a tensor.

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// Heights are logarithmic, so that a lone outlier shows.
function histogram(captions, { low, width, counts }, colours) {
  const bins = counts[0].length;
  const tallest = Math.log1p(largest(counts.flat()));
  const picture = svgElement("svg", { viewBox: `0 0 ${Math.max(bins, 1)} 1`, preserveAspectRatio: "none" });
  counts.forEach((series, index) => {
    const steps = series.map((count, bin) => `V${(1 - Math.log1p(count) / tallest).toFixed(3)}H${bin + 1}`);
    const style = `fill: ${colours[index]}; stroke: ${colours[index]}`;
    picture.append(svgElement("path", { d: `M0 1${steps.join("")}V1Z`, style }));
  });
  const isZero = bins === 1 && width < 1e-300;
  const ends = bins === 0 ? ["no finite values"] : isZero ? ["all 0"] : [low, low + bins * width].map(formats.number);
  return element("figure", {}, element("figcaption", {}, ...captions.map(label)), picture,
    div("axis", ...ends.map((text) => element("span", {}, text))));
}

const valuesChart = (captions, charts) => histogram(captions, charts[0], ["var(--a)", "var(--b)"]);
const differenceChart = (captions, charts) => histogram(captions, charts[1], ["var(--difference)"]);

function drawHistograms() {
  if (data.histograms.length === 0) return;
  const valuesIn = ([, charts]) => sum(charts[0].counts[0]);
  const kept = new Set([...data.histograms].sort((a, b) => valuesIn(b) - valuesIn(a)).slice(0, MOST_HISTOGRAMS));
  const grid = div("histograms");
  const legend = div("legend");
  const redraw = () => {
    const showsDifference = choice.selectedIndex === 1;
    const chart = showsDifference ? differenceChart : valuesChart;
    const shown = data.histograms.filter((each) => kept.has(each));
    grid.replaceChildren(...shown.map(([role, charts]) => chart(captionsOf(role), charts)));
    legend.replaceChildren(...(isDiff && !showsDifference ? [swatch("var(--a)", "A"), swatch("var(--b)", "B")] : []),
      "Heights are logarithmic, so that outliers show.");
  };
  const choice = element("select", { onchange: redraw, hidden: !isDiff, ariaLabel: "Values" },
    element("option", {}, "A and B"), element("option", {}, "B \u2212 A"));
  const cut = remarkOfCut(kept.size, data.histograms.length, "roles with the most values");
  fill("histograms", "Values by role", div("controls", choice, legend), grid, ...cut);
  redraw();
}

