// Adds keyboard navigation and tooltips to the grid. Tab stops at the grid only once, and the arrow keys move within it.

const region = document.getElementById("grid");
const links = () => [...region.querySelectorAll(".grid a")];

// setTabStop makes one link the only one in the grid that Tab reaches.
function setTabStop(link) {
  for (const other of region.querySelectorAll('.grid a:not([tabindex="-1"])')) other.tabIndex = -1;
  if (link) link.tabIndex = 0;
}

// cellMatrix returns the cells by row and column. A cell that spans several rows appears in each of them.
function cellMatrix() {
  const rows = [...region.querySelector(".grid").rows];
  const cells = rows.map(() => []);
  rows.forEach((row, y) => {
    let x = 0;
    for (const cell of row.cells) {
      while (cells[y][x]) x++;
      for (let below = 0; below < cell.rowSpan; below++) cells[y + below][x] = cell;
    }
  });
  return cells;
}

// columnHeader returns the link in the header of a cell's column.
function columnHeader(cell) {
  const cells = cellMatrix();
  return cells[0][cells[cell.parentElement.rowIndex].indexOf(cell)].querySelector("a");
}

const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
// The current row is remembered, so that moving sideways across a cell that spans rows stays in the same row.
let row = 0;

region.addEventListener("keydown", (event) => {
  const from = event.target.closest(".grid td, .grid th");
  if (!from || !steps[event.key] || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  const cells = cellMatrix();
  const [down, right] = steps[event.key];
  if (!cells[row]?.includes(from)) row = from.parentElement.rowIndex;
  for (let y = row, x = cells[row].indexOf(from); cells[y]?.[x]; y += down, x += right) {
    const link = cells[y][x] !== from && cells[y][x].querySelector("a");
    if (link) {
      row = y;
      link.focus();
      return;
    }
  }
});

region.addEventListener("focusin", ({ target }) => target.matches(".grid a") && setTabStop(target));

// To keep the page small, a cell's HTML does not repeat its column's title or link. These handlers take them from the header.
region.addEventListener("mouseover", ({ target }) => {
  const bar = target.closest(".grid td > *");
  if (bar && !bar.title) bar.title = `${columnHeader(bar.parentElement).title}: ${bar.ariaLabel}`;
});
region.addEventListener("click", ({ target }) => {
  const bar = target.closest(".grid td > b");
  if (bar) columnHeader(bar.parentElement).click();
});

const resetTabStop = () => setTabStop(links().find((link) => link === document.activeElement) ?? links()[0]);
region.addEventListener("replaced", resetTabStop);
resetTabStop();

// Forget the branch when another repository is chosen, because that one may not have it.
const filters = document.querySelector(".filters");
filters.elements.repo?.addEventListener("change", () => filters.elements.branch?.remove());
