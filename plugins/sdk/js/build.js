// Makes a component of the plugin.js in the working directory: node build.js JCO SCRATCH
//
// JCO is the folder of that package, whose bundler is used too. SCRATCH is an empty folder, and gets plugin.wasm.

import { spawnSync } from "node:child_process";
import { cp, writeFile } from "node:fs/promises";
import { SourceMap, createRequire } from "node:module";
import { join, relative, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const HOOKS = "describe extend prepare observe reconcile authorize admit request order health".split(" ");
const HOST = "reeve:plugin/host@1.0.0";

const sdk = fileURLToPath(new URL(".", import.meta.url));
const [jco, scratch] = process.argv.slice(2).map((path) => resolve(path));
const bundler = createRequire(join(jco, "package.json")).resolve("rolldown");
const { rolldown } = await import(pathToFileURL(bundler).href);

/** One module with all that the input imports. */
async function bundle(/** @type {string} */ input) {
  const build = await rolldown({
    input,
    external: [HOST],
    resolve: { alias: { reeve: join(sdk, "reeve.js") } },
    // It would leave the import in, and the plugin would fail to start.
    onLog: (/** @type {string} */ level, /** @type {{code: string}} */ log, /** @type {Function} */ report) =>
      report(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log),
  });
  return (await build.generate({ dir: scratch, sourcemap: "hidden" })).output[0];
}

/** For each line of the bundle, the columns at which a line of the author's own code starts or ends. */
function places(/** @type {{code: string, map: import("node:module").SourceMapPayload}} */ { code, map }) {
  const sources = new SourceMap(map);
  /** @type {Record<number, [number, string][]>} */
  const table = {};
  code.split("\n").forEach((text, line) => {
    for (const { index: column } of text.matchAll(/[\w$]+/g)) {
      const found = sources.findEntry(line, column);
      if (!("originalSource" in found) || found.generatedLine !== line) continue;
      const file = relative(".", resolve(scratch, found.originalSource));
      const place = /^\.reeve\/|node_modules\//.test(file) ? "" : `${file}:${found.originalLine + 1}`;
      if (place !== (table[line + 1]?.at(-1)?.[1] ?? "")) (table[line + 1] ??= []).push([column + 1, place]);
    }
  });
  return table;
}

async function build() {
  const { exports } = await bundle("plugin.js");
  const hooks = HOOKS.filter((hook) => exports.includes(hook));
  if (!hooks.includes("describe")) throw new Error("plugin.js: it does not export `describe`");

  const entry = [
    `import * as host from "${HOST}";`,
    `import * as plugin from ${JSON.stringify(resolve("plugin.js"))};`,
    `import { bind } from ${JSON.stringify(join(sdk, "glue.js"))};`,
    "const hook = bind(plugin, host, () => globalThis.reevePlaces);",
    ...hooks.map((hook) => `export const ${hook} = hook("${hook}");`),
  ];
  await writeFile(join(scratch, "entry.js"), entry.join("\n"));
  const whole = await bundle(join(scratch, "entry.js"));
  const table = `globalThis.reevePlaces = ${JSON.stringify(places(whole))};`;
  await writeFile(join(scratch, "bundle.js"), `${whole.code}\n${table}`);

  const world = hooks.map((hook) => `export reeve:plugin/${hook}@1.0.0;`).join(" ");
  await cp(join(sdk, "wit"), join(scratch, "wit/deps/reeve"), { recursive: true });
  await writeFile(join(scratch, "wit/world.wit"), `package reeve:built; world built { import ${HOST}; ${world} }`);
  const command = "componentize bundle.js --wit wit --out plugin.wasm --disable http fetch-event".split(" ");
  return spawnSync(process.execPath, [join(jco, "dist/jco.js"), ...command], {
    cwd: scratch,
    stdio: ["ignore", "ignore", "inherit"],
  });
}

try {
  process.exitCode = (await build()).status ?? 1;
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
