// Applies the chosen theme, and runs the button that changes it. This script is not a module, so that it runs before the
// page is drawn and the default theme never flashes up.
{
  const themes = ["auto", "light", "dark"];
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "auto";
  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    const updateLabel = () => (button.textContent = `Theme: ${root.dataset.theme}`);
    button.hidden = false;
    button.addEventListener("click", () => {
      root.dataset.theme = themes[(themes.indexOf(root.dataset.theme) + 1) % themes.length];
      localStorage.setItem("theme", root.dataset.theme);
      updateLabel();
    });
    updateLabel();
  });
}
