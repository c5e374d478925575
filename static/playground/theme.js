// A classic script, because it must run before the first paint. The admin keeps the same key.
(() => {
  const CHOICES = ["auto", "light", "dark"];
  const system = matchMedia("(prefers-color-scheme: dark)");
  const chosen = () => CHOICES.find((name) => localStorage.adminTheme === `"${name}"`) ?? "auto";

  function apply() {
    const dark = chosen() === "dark" || (chosen() === "auto" && system.matches);
    document.documentElement.classList.toggle("dark", dark);
    const button = document.getElementById("theme");
    if (button) button.title = button.ariaLabel = `Theme: ${chosen()}`;
  }

  apply();
  system.addEventListener("change", apply);
  addEventListener("storage", apply);
  addEventListener("DOMContentLoaded", () => {
    apply();
    document.getElementById("theme")?.addEventListener("click", () => {
      const cycle = system.matches ? CHOICES : ["auto", "dark", "light"];
      localStorage.adminTheme = JSON.stringify(cycle[(cycle.indexOf(chosen()) + 1) % 3]);
      apply();
    });
  });
})();
