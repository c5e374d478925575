// Adds and removes the approval policies, skills, MCP servers and schedules of the agent form.
for (const kind of ["approval", "skill", "connection", "schedule"]) {
  const rows = document.querySelector(`#${kind}s`);
  const add = document.querySelector(`#add-${kind}`);

  add.addEventListener("click", () => {
    rows.append(document.querySelector(`#new-${kind}`).content.cloneNode(true));
    rows.lastElementChild.querySelector("input, select").focus();
  });

  rows.addEventListener("click", ({ target }) => {
    if (!target.matches(`[data-remove-${kind}]`)) return;
    target.closest(".h-skill").remove();
    // The form then counts as unsaved.
    rows.dispatchEvent(new Event("input", { bubbles: true }));
    add.focus();
  });
}
