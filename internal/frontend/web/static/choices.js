// Filters a long list of check boxes as the user types. Those that are ticked stay visible.

const filter = document.getElementById("narrow");
if (filter) {
  filter.hidden = false;
  filter.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  filter.addEventListener("input", () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const box of document.querySelectorAll(".choices input")) {
      box.parentElement.hidden = !box.checked && !words.every((word) => box.value.toLowerCase().includes(word));
    }
  });
}
