// The tools of every peer that runs on Node. The installer copies this file into each one's folder.
import { z } from "zod";

export const weather = {
  description: "Return the weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async (input) => `Sunny in ${input.city}`,
};

export const lookUpNumbers = Array.from({ length: 29 }, (_, index) => index + 1);

export function lookUp(number) {
  return {
    description: `Search register ${number} of the company's records, and return the entries that match.`,
    inputSchema: z.object({
      query: z.string().describe("The words that an entry must contain."),
      limit: z.int().default(10).describe("The most entries to return."),
      status: z.enum(["open", "closed", "any"]).default("any").describe("Which entries to search."),
    }),
    execute: async (input) => `Found an entry for ${input.query}`,
  };
}
