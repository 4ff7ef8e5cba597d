"use strict";
for (const section of document.querySelectorAll(".listing")) {
  const [filter, words, status, count] = [".filter", "input", "select", ".count"]
    .map((name) => section.querySelector(name));
  const parts = [...section.querySelectorAll(".part")]
    .map((part) => ({ part, rows: [...part.querySelector("tbody").rows] }));
  const total = parts.reduce((sum, { rows }) => sum + rows.length, 0);
  const texts = new Map();
  const textOf = (row) =>
    texts.get(row) ?? texts.set(row, row.textContent.toLowerCase()).get(row);
  const apply = () => {
    const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (row) =>
      (!status.value || row.classList.contains(status.value)) &&
      wanted.every((word) => textOf(row).includes(word));
    let shown = 0;
    for (const { part, rows } of parts) {
      const before = shown;
      for (const row of rows) {
        const hidden = !fits(row);
        if (row.hidden !== hidden) row.hidden = hidden;
        if (!hidden) shown += 1;
      }
      part.hidden = shown === before;
      part.classList.toggle("later", before > 0);
    }
    section.classList.toggle("filtered", shown < total);
    count.textContent =
      shown === total ? `All ${total} shown` : `Filtered: ${shown} of ${total} shown`;
  };
  filter.addEventListener("input", apply);
  filter.hidden = false;
}
addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details:not(.optional)")) folded.open = true;
});
