// The MCP SDK's client, run as `node mcp_client.mjs DROVER CALLS`. It starts `drover mcp`, makes each call of the JSON
// list in turn, and prints the tools and the answers.

import { createRequire } from "node:module";

const sdk = createRequire(new URL("../../.tools/npm/sdk-1.32.3/", import.meta.url));
const { Client } = sdk("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = sdk("@modelcontextprotocol/sdk/client/stdio.js");

const [command, calls] = process.argv.slice(2);
const client = new Client({ name: "tests", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["mcp"], env: process.env }));
const { tools } = await client.listTools();
const answers = [];
for (const [name, input] of JSON.parse(calls)) {
  const asResult = (error) => ({ isError: true, content: [{ text: error.message }] });
  answers.push(await client.callTool({ name, arguments: input }).catch(asResult));
}
await client.close();
console.log(JSON.stringify({ tools, answers }));
