import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { baseUrl, credentials, PATIENCE } from "./server.js";

const FLAGS = [
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--use-angle=swiftshader",
  "--enable-unsafe-swiftshader",
];

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const candidates = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = candidates.find(isExecutable);
  if (!found) throw new Error("There is no chromium on the PATH.");
  return found;
}

/** `faults` collects the page errors, policy violations and requests to other origins of all its pages. */
export async function launch() {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    // Playwright passes --no-sandbox when this is off, which root needs.
    chromiumSandbox: process.getuid() !== 0,
    args: FLAGS,
  });
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    httpCredentials: credentials,
    reducedMotion: "reduce",
  });
  context.setDefaultTimeout(PATIENCE);

  const faults = [];
  context.on("weberror", (error) => faults.push(`Page error: ${error.error().stack}`));
  context.on("request", (request) => {
    const { protocol, origin } = new URL(request.url());
    if (protocol !== "data:" && origin !== baseUrl.origin) faults.push(`Request to ${request.url()}`);
  });
  await context.exposeFunction("reportFault", (fault) => faults.push(fault));
  await context.addInitScript(() =>
    addEventListener("securitypolicyviolation", ({ violatedDirective, blockedURI }) =>
      window.reportFault(`${violatedDirective} refused ${blockedURI}`),
    ),
  );

  return {
    faults,
    close: () => browser.close(),
    /** Opens a page that is closed when the test ends. */
    async open(test, route) {
      const page = await context.newPage();
      test.after(() => page.close());
      await page.goto(new URL(`#/${route}`, baseUrl).href);
      return page;
    },
  };
}
