// The files that go with the next message: picked, pasted or dropped.

export const FILE_REFUSALS = {
  tooManyFiles: "{name} was not attached: a message takes up to {limit} files.",
  fileTooLarge: "{name} was not attached: the limit for a file is {limit}.",
  filesTooLarge: "{name} was not attached: the limit for a whole message is {limit}.",
  fileUnreadable: "{name} could not be read. If it is a folder, attach the files in it.",
};

export const filled = (words, values) => words.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);

const megabytes = (bytes) => `${(bytes / 2 ** 20).toLocaleString("en", { maximumSignificantDigits: 4 })} MB`;

export class PickedFiles {
  /** Each is a copy, so a change on the disk cannot spoil a retry. */
  files = [];
  #reading = Promise.resolve();

  /** `changed(file)` is given a file that was added, and `complain(text)` why some were not. */
  constructor(limits, changed, complain, words = FILE_REFUSALS) {
    Object.assign(this, { limits, changed, complain, words });
  }

  /** The files, once those that are still being read have arrived. */
  whenRead() {
    return this.#reading.then(() => [...this.files]);
  }

  /** `form` has the class `dropping` while files are held over `zone`. */
  listen(form, zone) {
    const { files: picker, attach, message: box } = form.elements;
    attach.addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => this.take([...picker.files]).then(() => (picker.value = "")));
    box.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // Word and Excel copy a picture of the text beside the text itself.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.take([...files]);
    });
    zone.addEventListener("dragover", (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.add("dropping");
    });
    zone.addEventListener("dragleave", () => form.classList.remove("dropping"));
    zone.addEventListener("drop", (event) => {
      form.classList.remove("dropping");
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      this.take([...event.dataTransfer.files]);
    });
  }

  take(sources, open = (file) => file) {
    this.#reading = this.#reading.then(async () => {
      const refusals = [];
      for (const source of sources) {
        try {
          await this.#add(await open(source));
        } catch (error) {
          refusals.push(error.message);
        }
      }
      this.complain(refusals.join(" "));
    });
    return this.#reading;
  }

  remove(files) {
    this.files = this.files.filter((file) => !files.includes(file));
    this.changed();
  }

  async #add(given) {
    const { maxFiles, maxBytes, maxBodyBytes } = this.limits;
    const refuse = (why, limit) => {
      throw new Error(filled(this.words[why], { name: given.name, limit }));
    };
    if (this.files.length >= Number(maxFiles)) refuse("tooManyFiles", maxFiles);
    if (given.size > Number(maxBytes)) refuse("fileTooLarge", megabytes(maxBytes));
    const total = this.files.reduce((sum, file) => sum + file.size, given.size);
    if (total > Number(maxBodyBytes)) refuse("filesTooLarge", megabytes(maxBodyBytes));
    const bytes = await given.arrayBuffer().catch(() => refuse("fileUnreadable"));
    const file = new File([bytes], this.#unusedName(given.name), { type: given.type, lastModified: given.lastModified });
    this.files.push(file);
    this.changed(file);
  }

  /** Every pasted picture is called image.png, and the model must be able to tell them apart. */
  #unusedName(wanted) {
    let name = wanted;
    for (let n = 2; this.files.some((file) => file.name === name); n++) {
      name = wanted.replace(/(\.[^.]*)?$/, `-${n}$1`);
    }
    return name;
  }
}
