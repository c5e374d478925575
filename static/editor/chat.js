// The playground's chat, with whatever starts work sent to the draft's build.
import { setUpActions } from "../playground/actions.js";
import { addHeadersWith } from "../playground/api.js";
import { setUpComposer } from "../playground/chat/composer.js";
import { byId, localiseTimes, page } from "../playground/page.js";
import { follow } from "../playground/session/live.js";
import { builtDraft } from "./preview.js";

// A turn that is under way stays on its own build, so stopping it or deciding needs none.
const NEEDS_THE_DRAFT = /^(POST \/session(\/[^/]+(\/fork)?)?|POST \/tools\/.*|GET \/info)$/;
const problem = byId("draft-problem");

async function prepare(retry = false) {
  const onWait = () => (byId("preparing").textContent = "Preparing the draft…");
  problem.hidden = true;
  try {
    return await builtDraft(page, { retry, onWait });
  } catch (error) {
    problem.querySelector("p").textContent = error.message;
    problem.querySelector("a").hidden = !error.lacksSecrets;
    problem.hidden = false;
    throw new Error("The draft is not ready, so nothing was sent.");
  } finally {
    byId("preparing").replaceChildren();
  }
}

// The problem is on the page by then.
const prepareEarly = (retry) => prepare(retry).catch(() => {});

addHeadersWith(async (method, route) => (NEEDS_THE_DRAFT.test(`${method} ${route}`) ? { "X-Agent-Generation": await prepare() } : {}));
problem.querySelector("button").addEventListener("click", () => prepareEarly(true));
localiseTimes(document);
setUpActions();
if (byId("composer")) setUpComposer(byId("composer"));
if (byId("entries")) follow();
prepareEarly(false);
