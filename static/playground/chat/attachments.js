// The text files that go into the workspace with the next message.

import { byId, element, page } from "../page.js";

export const attached = new Map();

export function setUpAttachments(form, complain) {
  const { files: picker, attach } = form.elements;
  const take = (files) => Promise.all([...files].map((file) => add(file).catch(complain)));
  attach.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => take(picker.files).then(() => (picker.value = "")));
  byId("view").addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  byId("view").addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take(event.dataTransfer.files);
  });
}

export function clearAttachments() {
  attached.clear();
  draw();
}

async function add(file) {
  if (file.size > Number(page.maxBytes)) {
    const limit = Number(page.maxBytes).toLocaleString("en");
    throw new Error(`${file.name} is larger than the server's limit of ${limit} bytes.`);
  }
  const bytes = await file.arrayBuffer();
  try {
    attached.set(file.name, new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new Error(`${file.name} is not UTF-8 text, and only text files can be attached.`);
  }
  draw();
}

function draw() {
  const chips = [...attached.keys()].map((name) => {
    const remove = element("button", { type: "button", ariaLabel: `Remove ${name}` }, "×");
    remove.addEventListener("click", () => {
      attached.delete(name);
      draw();
    });
    return element("li", {}, element("span", {}, name), remove);
  });
  byId("attachments").replaceChildren(...chips);
}
