import { build } from "esbuild";
import { join, resolve } from "node:path";

const [outdir] = process.argv.slice(2);
if (!outdir) throw new Error("Usage: node build.mjs OUTDIR");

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
  logLevel: "warning",
});
