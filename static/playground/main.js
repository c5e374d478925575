import { setUpActions } from "./actions.js";
import { setUpComposer } from "./chat/composer.js";
import { setUpInspector } from "./session/inspector.js";
import { follow } from "./session/live.js";
import { byId, localiseTimes, page } from "./page.js";
import { routeTarget } from "./try/routes.js";
import { setUpSidebar } from "./sidebar.js";
import { followSubagents } from "./session/subagents.js";
import { setUpTry, toolTarget } from "./try/try.js";

localiseTimes(document);
setUpSidebar();
setUpActions();
setUpInspector();
if (byId("composer")) setUpComposer(byId("composer"));
if (byId("try")) setUpTry(byId("try"), (page.view === "tools" ? toolTarget : routeTarget)(byId("try").dataset));
if (byId("entries")) follow();
if (byId("entries") && page.view === "trace") followSubagents();

// A page that Back brings out of the browser's cache is frozen in whatever it was doing.
addEventListener("pageshow", (event) => event.persisted && location.reload());
