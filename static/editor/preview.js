// Waits for the build of the draft as it is saved now. A failure's message is fit to show.
import { ask } from "../console/requests.js";

const POLL_MS = 400;

/** Resolve with the build's generation number. */
export async function builtDraft({ preview, csrf }, { retry = false, onWait = () => {} } = {}) {
  for (let query = retry ? "?retry" : ""; ; query = "") {
    const build = await ask(preview + query, { method: "POST", headers: { "X-CSRFToken": csrf } });
    if (build.status === "ready") return build.number;
    if (build.status === "failed") throw Object.assign(new Error(build.error), { lacksSecrets: build.lacksSecrets });
    onWait();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
