// The files that go with the next message: picked, pasted or dropped.

import { announce, byId, element, page } from "../page.js";

/** Each is `{ file, preview }`. A file is a copy, so a change on the disk cannot spoil a retry. */
let attached = [];
let reading = Promise.resolve();
let form, complain;

export const hasAttachments = () => attached.length > 0;

/** The files, once those that are still being read have arrived. */
export const attachments = () => reading.then(() => attached.map(({ file }) => file));

export function setUpAttachments(composer, onError) {
  [form, complain] = [composer, onError];
  const { files: picker, attach, message: box } = form.elements;
  const view = byId("view");
  attach.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => take([...picker.files]).then(() => (picker.value = "")));
  box.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Word and Excel copy a picture of the text beside the text itself.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    take([...files]);
  });
  view.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.add("dropping");
  });
  view.addEventListener("dragleave", () => form.classList.remove("dropping"));
  view.addEventListener("drop", (event) => {
    form.classList.remove("dropping");
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
}

/** Attach the files of an earlier message, each given as `{ url, name }`. */
export function attachStored(stored) {
  return take(stored, async ({ url, name }) => {
    const response = await fetch(url).catch(() => null);
    if (!response?.ok) throw new Error(`${name} could not be fetched. Attach it again.`);
    const blob = await response.blob();
    return new File([blob], name, { type: blob.type, lastModified: 0 });
  });
}

export function removeAttachments(files) {
  for (const { file, preview } of attached) if (preview && files.includes(file)) URL.revokeObjectURL(preview);
  attached = attached.filter(({ file }) => !files.includes(file));
  draw();
}

function take(sources, open = (file) => file) {
  reading = reading.then(async () => {
    const refusals = [];
    for (const source of sources) {
      try {
        await add(await open(source));
      } catch (error) {
        refusals.push(error.message);
      }
    }
    complain({ message: refusals.join(" ") });
  });
  return reading;
}

const megabytes = (bytes) => `${(bytes / 2 ** 20).toLocaleString("en", { maximumSignificantDigits: 4 })} MB`;

async function add(given) {
  const { maxFiles, maxBytes, maxBodyBytes, pictures } = page;
  if (attached.length >= Number(maxFiles)) {
    throw new Error(`${given.name} was not attached: a message takes up to ${maxFiles} files.`);
  }
  if (given.size > Number(maxBytes)) {
    throw new Error(`${given.name} was not attached: the limit for a file is ${megabytes(maxBytes)}.`);
  }
  if (attached.reduce((sum, { file }) => sum + file.size, given.size) > Number(maxBodyBytes)) {
    throw new Error(`${given.name} was not attached: the limit for a whole message is ${megabytes(maxBodyBytes)}.`);
  }
  const bytes = await given.arrayBuffer().catch(() => {
    throw new Error(`${given.name} could not be read. If it is a folder, attach the files in it.`);
  });
  const file = new File([bytes], unusedName(given.name), { type: given.type, lastModified: given.lastModified });
  attached.push({ file, preview: pictures.split(" ").includes(file.type) && URL.createObjectURL(file) });
  announce(`Attached ${file.name}`);
  draw();
}

/** Every pasted picture is called image.png, and the model must be able to tell them apart. */
function unusedName(wanted) {
  let name = wanted;
  for (let n = 2; attached.some(({ file }) => file.name === name); n++) {
    name = wanted.replace(/(\.[^.]*)?$/, `-${n}$1`);
  }
  return name;
}

function draw() {
  const chips = attached.map(({ file, preview }) => {
    const remove = element("button", { type: "button", ariaLabel: `Remove ${file.name}` }, "×");
    remove.addEventListener("click", () => {
      removeAttachments([file]);
      form.elements.message.focus();
    });
    const picture = preview ? [element("img", { src: preview, alt: "" })] : [];
    return element("li", {}, ...picture, element("bdi", {}, file.name), remove);
  });
  byId("attachments").replaceChildren(...chips);
  form.dispatchEvent(new Event("attachments:changed"));
}
