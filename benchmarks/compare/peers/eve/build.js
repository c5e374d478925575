// An eve tool is a file, so the heavy agent is a copy of the standard one with 29 more files.
import { execFileSync } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { lookUpNumbers } from "./tools.js";

cpSync("agents/standard", "agents/heavy", { recursive: true });
for (const number of lookUpNumbers) {
  writeFileSync(
    `agents/heavy/agent/tools/look_up_${number}.ts`,
    `import { defineTool } from "eve/tools";
import { lookUp } from "../../../../tools.js";

export default defineTool(lookUp(${number}));
`,
  );
}
for (const cwd of ["agents/standard", "agents/heavy"]) {
  execFileSync("eve", ["build"], { cwd, stdio: "inherit" });
}
