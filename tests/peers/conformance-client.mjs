// The client that the MCP conformance suite starts: deepthink-tui, told to call what the scenario wants called.
import { execFileSync } from "node:child_process";

const [binary, url] = process.argv.slice(2);
const mcp = (...words) => execFileSync(binary, ["mcp", ...words], { encoding: "utf8" });
mcp("add", "peer", url);
if (process.env.MCP_CONFORMANCE_SCENARIO.startsWith("auth/")) mcp("login", "peer");
const listed = JSON.parse(mcp("list", "--json"))[0].tools;
const wanted = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}").toolCalls;
for (const call of wanted ?? listed) {
  mcp("call", "peer", call.name, JSON.stringify(call.arguments ?? (call.name === "add_numbers" ? { a: 2, b: 3 } : {})));
}
