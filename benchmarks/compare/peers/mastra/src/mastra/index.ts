// The standard agent on Mastra's own server. Its durable agents are slower, so this is a plain one.
import { openai } from "@ai-sdk/openai";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { LibSQLStore } from "@mastra/libsql";
import { Memory } from "@mastra/memory";
import { lookUp, lookUpNumbers, weather } from "../../tools.js";

const definitions = { get_weather: weather };
if (process.env.WORKLOAD === "heavy") {
  for (const number of lookUpNumbers) definitions[`look_up_${number}`] = lookUp(number);
}

export const mastra = new Mastra({
  server: { host: "127.0.0.1" },
  storage: new LibSQLStore({ id: "sessions", url: `file:${process.cwd()}/mastra.db` }),
  agents: {
    weather: new Agent({
      id: "weather",
      name: "Weather",
      model: openai.chat("mock"),
      instructions: "Answer questions about the weather.",
      tools: Object.fromEntries(
        Object.entries(definitions).map(([id, definition]) => [id, createTool({ id, ...definition })]),
      ),
      defaultOptions: { maxSteps: 10 },
      // By default it sends only the last messages, and the other servers send them all.
      memory: new Memory({ options: { lastMessages: 1000, generateTitle: false } }),
    }),
  },
});
