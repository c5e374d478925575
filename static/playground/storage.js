// What the browser keeps between visits, apart for each agent and each caller.

import { stored } from "../agentserve/chat/stored.js";
import { page } from "./page.js";

export const storage = (...name) => stored("localStorage", page.prefix, page.owner, ...name);

export const draftOf = (sessionId) => storage("draft", sessionId);
