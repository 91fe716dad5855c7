"use strict";
const tables = [...document.querySelectorAll("table.sortable")];
const rows = tables.flatMap((table) => [...table.tBodies[0].rows]);
const search = document.getElementById("search");
const collator = new Intl.Collator("en", { numeric: true });
let texts;

function show() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length) texts ??= rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
  const shown = rows.filter((row) => !row.hidden).length.toLocaleString("en");
  document.getElementById("shown").value = `${shown} of ${rows.length.toLocaleString("en")} rows`;
}

// A heading of class "hex" sorts digit by digit. The others read digits as numbers.
function sort(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = heading.classList.contains("hex") ? (a, b) => (a > b) - (a < b) : collator.compare;
  const keyed = [...table.tBodies[0].rows].map((row) => [row.cells[heading.cellIndex].textContent, row]);
  keyed.sort(([a], [b]) => sign * compare(a, b));
  table.tBodies[0].replaceChildren();
  for (const [, row] of keyed) table.tBodies[0].append(row);
}

for (const table of tables)
  for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sort(table, heading));
if (tables.length) {
  search.hidden = false;
  search.addEventListener("input", show);
  show();
}
