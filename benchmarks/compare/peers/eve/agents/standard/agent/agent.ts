import { openai } from "@ai-sdk/openai";
import { defineAgent } from "eve";

export default defineAgent({
  // The other servers offer no built-in tools either.
  defaultTools: false,
  model: openai.chat("mock"),
  // eve cannot look up the window of a model that it does not know.
  modelContextWindowTokens: 1_000_000,
});
