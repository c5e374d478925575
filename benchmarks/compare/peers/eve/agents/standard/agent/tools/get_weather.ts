import { defineTool } from "eve/tools";
import { weather } from "../../../../tools.js";

export default defineTool(weather);
