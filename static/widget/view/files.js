// A file in the conversation. Its address takes the user's token, so the widget fetches it.

import { element, keepingTheEndInView } from "../../agentserve/chat/dom.js";
import { filled } from "../../agentserve/chat/picked_files.js";
import { SETTINGS } from "../served.js";
import { button, icon } from "./controls.js";

const PREVIEW_PIXELS = 480;
const KEPT_MS = 60_000;

export function fileButton({ chat, labels, attempt, messages }, { id, name, mediaType }) {
  const download = () => attempt(async () => save(await chat.api.download(id), name));
  const node = button("file", download, element("span", {}, icon("file"), element("bdi", {}, name)));
  node.ariaLabel = filled(labels.download, { name });
  if (SETTINGS.pictures.includes(mediaType)) {
    // Without its preview, a picture is still a file to download.
    const show = (canvas) => keepingTheEndInView(messages.node, () => node.prepend(canvas));
    chat.api.download(id).then(preview).then(show, () => {});
  }
  return node;
}

/** A canvas needs nothing of the site's content security policy, where an <img> would need `blob:`. */
async function preview(blob) {
  const picture = await createImageBitmap(blob);
  const scale = Math.min(1, PREVIEW_PIXELS / Math.max(picture.width, picture.height));
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").drawImage(picture, 0, 0, width, height);
  picture.close();
  return canvas;
}

/** The address of a blob belongs to the site, so the file must not be one that a browser would open as a page. */
function save(blob, name) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}
