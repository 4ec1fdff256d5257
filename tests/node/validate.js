// usage: node validate.js mermaid|drawing|dbml < texts.json
//
// Reads a JSON list of texts and prints a list with {value} or {error} for each.
// `mermaid` parses with the newest Mermaid and with older ones, which many viewers still run.
// `drawing` renders Mermaid, and its value is the SVG.

import { json } from "node:stream/consumers";

const readers = {
  async mermaid(text) {
    // The older versions need a window even to parse.
    const { JSDOM } = await import("jsdom");
    globalThis.window ??= new JSDOM().window;
    for (const version of ["mermaid", "mermaid-11", "mermaid-10"]) {
      const { default: mermaid } = await import(version);
      await mermaid.parse(text).catch((error) => {
        throw new Error(`${version}: ${error}`);
      });
    }
    return "mermaid";
  },
  async drawing(text) {
    const { default: mermaid } = await import("mermaid");
    return (await mermaid.render("drawing", text)).svg;
  },
  async dbml(text) {
    const { Parser } = await import("@dbml/core");
    Parser.parse(text, "dbmlv2");
    return "dbml";
  },
};

const read = readers[process.argv[2]];
if (!read) {
  console.error(`usage: node validate.js ${Object.keys(readers).join("|")} < texts.json`);
  process.exit(2);
}

const results = [];
for (const text of await json(process.stdin)) {
  try {
    results.push({ value: await read(text) });
  } catch (error) {
    results.push({ error: error.diags ? JSON.stringify(error.diags) : String(error) });
  }
}
console.log(JSON.stringify(results));
process.exitCode = results.some((result) => "error" in result) ? 1 : 0;
