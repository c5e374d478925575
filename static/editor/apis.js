const form = document.querySelector("#api");
if (form) {
  const rows = [...form.querySelectorAll(".a-operations > li")];
  const tickOf = (row) => row.querySelector('[name="tools"]');
  const count = () => {
    const ticked = rows.filter((row) => tickOf(row).checked).length;
    form.querySelector("#ticked").textContent = `${ticked} of ${rows.length}`;
  };
  count();
  form.addEventListener("input", count);

  const approval = form.querySelector('[name="approval"]');
  const showMarks = () =>
    form.querySelector(".a-operations").classList.toggle("a-marking", approval.value === "named");
  showMarks();
  approval.addEventListener("change", showMarks);

  const filter = form.querySelector("#filter");
  filter.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  filter.addEventListener("input", (event) => {
    event.stopPropagation(); // A filter is no unsaved change.
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.firstElementChild.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });

  for (const button of form.querySelectorAll("[data-tick]")) {
    button.addEventListener("click", () => {
      for (const row of rows) if (!row.hidden) tickOf(row).checked = Boolean(button.dataset.tick);
      form.dispatchEvent(new Event("input"));
    });
  }

  // The server takes a limited number of fields, and an API may have thousands of operations.
  form.addEventListener("formdata", ({ formData }) => {
    for (const name of ["tools", "gated"]) formData.set(name, formData.getAll(name).join(" "));
  });
}

const fields = document.querySelector("#request-fields");
fields?.addEventListener("click", ({ target }) => {
  if (target.matches("[data-remove-field]")) target.closest('[role="group"]').remove();
});
document.querySelector("#add-field")?.addEventListener("click", () => {
  fields.append(document.querySelector("#request-field").content.cloneNode(true));
  fields.lastElementChild.querySelector("input").focus();
});
