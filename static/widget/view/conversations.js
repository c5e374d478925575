// The list of the user's earlier conversations.

import { element } from "../../agentserve/chat/dom.js";
import { box, button } from "./controls.js";

/** Resolve with the list. `choose` is given a session's id. */
export async function conversationList({ chat, labels, attempt, locale }, choose) {
  const dates = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
  const list = element("ul");
  const more = button("plain", () => attempt(async () => (await addPage())?.focus()), labels.more);
  let cursor;

  function row({ sessionId, title, updatedAt }) {
    const time = element("time", { dateTime: updatedAt }, dates.format(new Date(updatedAt)));
    const node = button("", () => choose(sessionId), element("bdi", {}, title || labels.untitled), time);
    node.ariaCurrent = sessionId === chat.sessionId;
    return node;
  }

  async function addPage() {
    const asked = cursor;
    const { sessions, next } = await chat.conversations(asked);
    if (cursor !== asked) return; // A second click asked for the same page.
    const rows = sessions.map(row);
    list.append(...rows.map((node) => element("li", {}, node)));
    cursor = next;
    more.hidden = !next;
    return rows[0];
  }

  return (await addPage()) ? [list, more] : [box("note", labels.noConversations)];
}
