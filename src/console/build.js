// build.js OUTPUT.c: bundles the page, and writes its files as the array of assets.h.
// Beside that goes licences.txt, for packagers.
import { Buffer } from "node:buffer";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { argv } from "node:process";
import { buildSync } from "esbuild";

// What the program carries of others' work, it carries with their licences.
const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
const licences = Object.keys(packages)
  .filter((folder) => folder && !packages[folder].dev)
  .map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(`${folder}/${file}`, "utf8")}`;
  })
  .join("\n\n");
writeFileSync(`${dirname(argv[2])}/licences.txt`, licences);

function bundle(entry) {
  const options = { bundle: true, minify: true, write: false, target: "es2022" };
  return buildSync({ ...options, entryPoints: [entry], loader: { ".png": "empty" } }).outputFiles[0]
    .contents;
}

const assets = [
  ["/", "text/html; charset=utf-8", readFileSync("page/index.html")],
  ["/icon.svg", "image/svg+xml", readFileSync("page/icon.svg")],
  ["/page.js", "text/javascript; charset=utf-8", bundle("page/main.ts")],
  ["/page.css", "text/css; charset=utf-8", bundle("page/style.css")],
  ["/world.json", "application/json", readFileSync("node_modules/world-atlas/countries-50m.json")],
  ["/licences.txt", "text/plain; charset=utf-8", Buffer.from(licences)],
];

function literal(bytes) {
  const octal = (character) => "\\" + character.charCodeAt(0).toString(8).padStart(3, "0");
  const text = Buffer.from(bytes).toString("latin1");
  return `"${text.replace(/[^ -~]|["\\?]/g, octal)}"`;
}

const rows = assets.map(
  ([path, type, bytes]) => `{"${path}", "${type}", ${literal(bytes)}, ${bytes.length}},\n`,
);
writeFileSync(argv[2], `#include "assets.h"\nconst Asset assets[] = {\n${rows.join("")}{0}};\n`);
