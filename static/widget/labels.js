// Every word that the widget says by itself. A site replaces any of them with `labels`.

import { FILE_REFUSALS } from "../agentserve/chat/picked_files.js";

export const LABELS = {
  heading: "Chat",
  greeting: "Hello. How can I help?",
  open: "Open chat",
  close: "Close chat",
  newConversation: "New conversation",
  conversations: "Earlier conversations",
  noConversations: "You have no earlier conversations.",
  untitled: "Untitled",
  more: "Show more",
  messages: "Messages",
  you: "You",
  agent: "Assistant",
  message: "Message",
  placeholder: "Write a message",
  answerPlaceholder: "Write your answer",
  send: "Send",
  stop: "Stop",
  retry: "Retry",
  retryMessage: "Please try again.",
  sending: "Sending…",
  queued: "Waiting its turn",
  working: "Working…",
  usingTool: "Working: {tool}…",
  attach: "Attach files",
  attached: "Attached {name}",
  remove: "Remove {name}",
  download: "Download {name}",
  sources: "Sources",
  page: "page {page}",
  confirm: "Confirm",
  decline: "Decline",
  toConfirm: "Please confirm",
  confirmed: "You confirmed this",
  declined: "You declined this",
  awaitingApproval: "Waiting for approval",
  approved: "Approved",
  denied: "Not approved",
  expired: "Expired",
  cancelled: "Cancelled",
  invalidValue: "This is not a valid value.",
  helpful: "Helpful",
  unhelpful: "Not helpful",
  comment: "What went wrong? (optional)",
  sendComment: "Send feedback",
  thanks: "Thank you for your feedback.",
  reconnecting: "Reconnecting…",
  unreachable: "The chat cannot be reached. Try again shortly.",
  signIn: "Sign in to chat.",
  gone: "That conversation is no longer available.",
  attachAgain: "Your last message may not have been sent. If it is not above, attach its files and send it again.",
  ...FILE_REFUSALS,
};

/** The server's own words are in English, so a label named `error.CODE` replaces them. */
export function wordsFor(labels, { status, code, message = "" }) {
  const own = message.replace(/^(message|attachments): /, ""); // The API names the field, which the user does not know.
  const general = status === 401 ? labels.signIn : status === 0 || status >= 500 ? labels.unreachable : own;
  return labels[`error.${code}`] ?? general;
}
