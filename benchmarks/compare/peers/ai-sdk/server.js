// The chat route from the AI SDK's docs, in Node's own HTTP server. It stores nothing.
import http from "node:http";
import { json } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import {
  convertToModelMessages,
  isStepCount,
  pipeUIMessageStreamToResponse,
  streamText,
  tool,
  toUIMessageStream,
} from "ai";
import { lookUp, lookUpNumbers, weather } from "./tools.js";

const model = openai.chat("mock");
const tools = { get_weather: tool(weather) };
if (process.env.WORKLOAD === "heavy") {
  for (const number of lookUpNumbers) tools[`look_up_${number}`] = tool(lookUp(number));
}

async function answer(request, response) {
  if (request.url === "/health") return response.end();
  const { messages } = await json(request);
  const result = streamText({
    model,
    instructions: "Answer questions about the weather.",
    messages: await convertToModelMessages(messages),
    tools,
    stopWhen: isStepCount(10),
  });
  await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream: result.stream }) });
}

http.createServer(answer).listen(Number(process.env.PORT), process.env.HOST);
