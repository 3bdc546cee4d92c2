// The grid is one stop for Tab, and the arrow keys move within it.

const region = document.getElementById("grid");
const links = () => [...region.querySelectorAll(".grid a")];

function offerOnly(link) {
  for (const other of region.querySelectorAll('.grid a:not([tabindex="-1"])')) other.tabIndex = -1;
  if (link) link.tabIndex = 0;
}

// layOut returns the cell at each row and column. One that spans rows is in each of them.
function layOut() {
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

function headOf(cell) {
  const cells = layOut();
  return cells[0][cells[cell.parentElement.rowIndex].indexOf(cell)].querySelector("a");
}

const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
// The row is remembered, so that crossing a tall bar does not lose it.
let row = 0;

region.addEventListener("keydown", (event) => {
  const from = event.target.closest(".grid td, .grid th");
  if (!from || !steps[event.key] || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  const cells = layOut();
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

region.addEventListener("focusin", ({ target }) => target.matches(".grid a") && offerOnly(target));

// Cells leave out what their column's head says, to keep the page small.
region.addEventListener("mouseover", ({ target }) => {
  const bar = target.closest(".grid td > *");
  if (bar && !bar.title) bar.title = `${headOf(bar.parentElement).title}: ${bar.ariaLabel}`;
});
region.addEventListener("click", ({ target }) => {
  const bar = target.closest(".grid td > b");
  if (bar) headOf(bar.parentElement).click();
});

const reset = () => offerOnly(links().find((link) => link === document.activeElement) ?? links()[0]);
region.addEventListener("replaced", reset);
reset();

// A branch of one repository is seldom one of the next.
const filters = document.querySelector(".filters");
filters.elements.repo?.addEventListener("change", () => filters.elements.branch?.remove());
