import { build } from "esbuild";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";

const [outdir] = process.argv.slice(2);
if (!outdir) throw new Error("Usage: node build.mjs OUTDIR");

// Some libraries carry no licence comment of their own.
function licenceComment(name) {
  const folder = join(import.meta.dirname, "node_modules", name);
  const read = (file) => readFileSync(join(folder, file), "utf8");
  const { version, license, author } = JSON.parse(read("package.json"));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  const text = file ? read(file) : `${license} licence, © ${author}`;
  return `/*! ${name} ${version}\n${text.replaceAll("*/", "* /")}\n*/`;
}

const bundled = ["maplibre-gl", "preact", "terra-draw", "terra-draw-maplibre-gl-adapter", "uplot"];

await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: {
    index: join("src", "index.html"),
    icon: join("src", "icon.svg"),
    console: join("src", "main.tsx"),
    "map-worker": "maplibre-gl/dist/maplibre-gl-worker.mjs",
  },
  outdir: resolve(outdir),
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  legalComments: "eof",
  footer: { js: bundled.map(licenceComment).join("\n") },
  logLevel: "warning",
});
