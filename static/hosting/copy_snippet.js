for (const button of document.querySelectorAll("button[data-copy]")) {
  const snippet = document.getElementById(button.dataset.copy);
  // Browsers keep the clipboard from pages on plain HTTP, so there the button only selects.
  if (!navigator.clipboard) button.textContent = "Select";
  button.addEventListener("click", async () => {
    if (!navigator.clipboard) return getSelection().selectAllChildren(snippet);
    await navigator.clipboard.writeText(snippet.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
