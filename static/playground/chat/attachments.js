// Shows the files that go with the next message.

import { PickedFiles } from "../../agentserve/chat/picked_files.js";
import { announce, byId, element, page } from "../page.js";

const previews = new Map();
let form, picked;

export const hasAttachments = () => picked.files.length > 0;
export const attachments = () => picked.whenRead();

export function setUpAttachments(composer, complain) {
  form = composer;
  picked = new PickedFiles(page, draw, (message) => complain({ message }));
  picked.listen(form, byId("view"));
}

/** A file of an earlier message. */
export async function fetchStored({ url, name }) {
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) throw new Error(`${name} could not be fetched. Attach it again.`);
  const blob = await response.blob();
  return new File([blob], name, { type: blob.type, lastModified: 0 });
}

export const attachStored = (stored) => picked.take(stored, fetchStored);

export function removeAttachments(files) {
  for (const file of files) {
    if (previews.has(file)) URL.revokeObjectURL(previews.get(file));
    previews.delete(file);
  }
  picked.remove(files);
}

function draw(added) {
  if (added) announce(`Attached ${added.name}`);
  if (added && page.pictures.split(" ").includes(added.type)) previews.set(added, URL.createObjectURL(added));
  const chips = picked.files.map((file) => {
    const remove = element("button", { type: "button", ariaLabel: `Remove ${file.name}` }, "×");
    remove.addEventListener("click", () => {
      removeAttachments([file]);
      form.elements.message.focus();
    });
    const picture = previews.has(file) ? [element("img", { src: previews.get(file), alt: "" })] : [];
    return element("li", {}, ...picture, element("bdi", {}, file.name), remove);
  });
  byId("attachments").replaceChildren(...chips);
  form.dispatchEvent(new Event("attachments:changed"));
}
