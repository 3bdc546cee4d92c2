// Narrows a long list of check boxes down. Those that are ticked stay in sight.

const narrow = document.getElementById("narrow");
if (narrow) {
  narrow.hidden = false;
  narrow.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  narrow.addEventListener("input", () => {
    const words = narrow.value.toLowerCase().split(/\s+/);
    for (const box of document.querySelectorAll(".choices input")) {
      box.parentElement.hidden = !box.checked && !words.every((word) => box.value.toLowerCase().includes(word));
    }
  });
}
