import { setUpActions } from "./actions.js";
import { localiseTimes } from "./page.js";

localiseTimes(document);
setUpActions();
