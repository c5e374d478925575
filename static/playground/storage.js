// What the browser keeps between visits, apart for each agent and each caller.

import { page } from "./page.js";

export function storage(...name) {
  const key = JSON.stringify(["agentserve", page.prefix, page.owner, ...name]);
  return {
    read: () => JSON.parse(localStorage.getItem(key)),
    clear: () => localStorage.removeItem(key),
    write(value) {
      try {
        localStorage.setItem(key, JSON.stringify(value));
        return true;
      } catch {
        return false; // The browser's quota is used up.
      }
    },
  };
}

export const draftOf = (sessionId) => storage("draft", sessionId);
