// One request holds only so many files and bytes, so a large choice is sent in several.
const MOST_FILES = 100;

const form = document.querySelector("#upload");
const mostBytes = Number(form.dataset.mostBytes);
const status = form.querySelector("[role=status]");
let batchesSent = 0;

function batchesOf(files) {
  const batches = [[]];
  let bytes = 0;
  for (const file of files) {
    if (batches.at(-1).length === MOST_FILES || bytes + file.size > mostBytes) {
      batches.push([]);
      bytes = 0;
    }
    batches.at(-1).push(file);
    bytes += file.size;
  }
  return batches;
}

function say(text, isError = false) {
  Object.assign(status, { textContent: text, hidden: false, className: isError ? "h-error" : "c-muted" });
}

async function send(batch) {
  const body = new FormData();
  body.append("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  // The server takes a form with the same fields for a repeat.
  body.append("batch", ++batchesSent);
  for (const file of batch) body.append("documents", file);
  const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
  if (response.type !== "opaqueredirect") throw new Error(`The server refused (${response.status}).`);
}

form.addEventListener("submit", async (event) => {
  const files = [...form.elements.documents.files];
  const large = files.filter((file) => file.size > mostBytes).map((file) => file.name);
  const batches = batchesOf(files);
  if (batches.length === 1) return;
  event.preventDefault();
  event.stopPropagation();
  if (large.length) {
    return say(`Nothing was uploaded. A file may have up to ${Math.floor(mostBytes / 1e6)} MB, so split or leave out: ${large.join(", ")}`, true);
  }
  const button = form.querySelector("button");
  button.disabled = true;
  let sent = 0;
  try {
    for (const batch of batches) {
      say(`Uploading: ${sent} of ${files.length} files`);
      await send(batch);
      sent += batch.length;
    }
    location.assign(new URL("..", form.action));
  } catch (error) {
    say(`The upload stopped after ${sent} of ${files.length} files. ${error.message}`, true);
    button.disabled = false;
  }
});
