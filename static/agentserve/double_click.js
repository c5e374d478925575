// The second click of a double click, and a held Enter, press nothing. By then the first press may
// have put another button under the pointer, and the server could not tell that from a wish.
{
  const swallow = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const acts = (button) => button && (button.dataset.action || (button.form && button.type === "submit"));

  addEventListener("click", (event) => event.detail > 1 && acts(event.target.closest("button, input")) && swallow(event), true);
  addEventListener(
    "keydown",
    (event) => {
      const breaksLine = event.target.matches("textarea") && !event.ctrlKey && !event.metaKey;
      if (event.repeat && event.key === "Enter" && !breaksLine) swallow(event);
    },
    true,
  );
}
