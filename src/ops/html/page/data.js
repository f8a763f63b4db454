// The data that the other scripts draw. A string from the data is only ever put into a text node or a
// tooltip. A figure is a number, null if there is none, or "inf".
//
//   command     "diff" or "inspect"
//   facts       [label, kind, value], where a kind is a key of `formats`
//   note        a sentence, or nothing
//   sides       each checkpoint: {name, format, tensors, components, layers}. A component is
//               {name, types} and a layer {list, layer, types}, with types as [name, bytes]
//   roles       {list, name}. Elsewhere a role is its index here
//   measures    [label, kind], for the figures of a cell
//   cells       [role, layer, figures]. Layer -1 is the whole role
//   layers      [list, layer, figures], of all the roles together; or nothing
//   histograms  [role, charts]. A chart is {low, width, counts}, with counts for each series
//   columns     [heading, kind]
//   rows        [role, layer, charts or null, ...a value for each column], sorted by name
//   metadata    [key, ...a value for each side]
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const isDiff = data.command === "diff";

// These bound the number of elements, so that any checkpoint draws quickly.
const MOST_COLUMNS = 128;
const MOST_MAP_ROWS = 80;
const MOST_BARS = 14;
const MOST_LISTS = 4;
const MOST_HISTOGRAMS = 24;
const MOST_KEYS = 500;
const ROWS_IN_PAGE = 100;

