import assert from "node:assert/strict";
import { randomInt, randomUUID } from "node:crypto";
import { after, afterEach, before, test } from "node:test";
import { launch } from "./browser.js";
import { api, eventually, removeFence, withMovingVehicle } from "./server.js";

let browser;
before(async () => (browser = await launch()));
after(() => browser?.close());
afterEach(() => assert.deepEqual(browser.faults.splice(0), []));

const unique = (name) => `${name} ${randomUUID().slice(0, 4)}`;
const button = (page, name) => page.getByRole("button", { name, exact: true });
const figure = (page, name) => page.getByRole("group", { name, exact: true }).locator("strong");
const goTo = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();

async function findOnLiveMap(page, plate) {
  await page.getByRole("searchbox").fill(plate);
  const list = page.getByRole("complementary", { name: "Vehicles" });
  await list
    .getByRole("button")
    .filter({ has: page.getByText(plate, { exact: true }) })
    .click();
  const card = page.getByRole("region", { name: "Selected vehicle" });
  await card.getByRole("heading", { name: plate }).waitFor();
  return card;
}

/** Offsets are in pixels from the middle of the map. */
async function clickOnMap(page, offsets) {
  const { x, y, width, height } = await page.locator(".maplibregl-canvas").boundingBox();
  for (const [across, down] of offsets) {
    await page.mouse.move(x + width / 2 + across, y + height / 2 + down, { steps: 2 });
    await page.mouse.down();
    await page.mouse.up();
  }
}

async function openAlertFeed(t, type) {
  const feed = await browser.open(t, `alerts?type=${type}`);
  await feed.getByRole("status").getByText("Live").waitFor();
  await feed.locator(".alerts").or(feed.getByText("No alerts")).waitFor();
  return feed;
}

test("a vehicle is found, replayed and fenced, and its alert arrives", (t) =>
  withMovingVehicle(async ({ key, plate }, entry) => {
    const page = await browser.open(t, "");
    const card = await findOnLiveMap(page, plate);
    await card.getByRole("link", { name: "Track and history" }).click();

    const position = page.getByRole("group", { name: "Replay position" });
    const marker = page.locator(".replay-marker");
    const [startText, startBox] = [await position.textContent(), await marker.boundingBox()];
    await page.getByLabel("Replay speed").selectOption("1800×");
    await button(page, "Play").click();
    await eventually("the replay position to advance", async () => (await position.textContent()) !== startText);
    await eventually("the marker to move", async () => {
      const { x, y } = await marker.boundingBox();
      return Math.hypot(x - startBox.x, y - startBox.y) > 10;
    });

    const feed = await openAlertFeed(t, "fence.enter");
    const name = unique("Drawn");
    await page.getByRole("link", { name: "Draw a fence" }).click();
    await page.getByText("Click each corner").waitFor();
    const corners = [
      [-350, -280],
      [350, -280],
      [350, 280],
      [-350, 280],
    ];
    await clickOnMap(page, [...corners, corners[0]]);
    await button(page, "Polygon, 4 corners").waitFor();
    await page.getByLabel("Name").fill(name);
    await button(page, "Save fence").click();
    await page.getByRole("heading", { name: plate }).waitFor();
    t.after(() => removeFence(name));

    const { features } = await api("GET", `fences/${encodeURIComponent(name)}`);
    assert.deepEqual(features[0].properties.vehicles, [key]);
    await entry(name);
    await feed
      .getByRole("link")
      .filter({ hasText: plate })
      .filter({ hasText: `Entered ${name}` })
      .click();
    await feed.getByRole("heading", { name: plate }).waitFor();
  }));

test("a circle is drawn, limited, renamed and removed", async (t) => {
  const [name, newName] = [unique("Circle"), unique("Renamed")];
  const page = await browser.open(t, "fences?new=1");
  await button(page, "Draw a circle").click();
  await page.getByText("Click the centre").waitFor();
  await clickOnMap(page, [
    [0, 0],
    [60, 0],
  ]);
  await page.getByLabel("Radius").fill("750");
  await page.getByLabel("Speed limit").fill("30");
  await button(page, "Chosen vehicles").click();
  await page.getByLabel("Name").fill(name);
  await button(page, "Save fence").click();

  await page.getByRole("link", { name }).click();
  await page.getByLabel("Name").fill(newName);
  await button(page, "Save fence").click();
  await page.getByRole("link", { name: newName }).click();
  const stored = async () =>
    (await api("GET", "fences?limit=10000")).features.filter(({ properties }) =>
      [name, newName].includes(properties.name),
    );
  assert.deepEqual(
    (await stored()).map(({ geometry, properties }) => [geometry.type, properties]),
    [["Point", { name: newName, radius: 750, speedLimit: 30, vehicles: [] }]],
  );

  await button(page, "Remove").click();
  await button(page, "Remove fence").click();
  await eventually("the fence to go", async () => (await stored()).length === 0);
});

test("a fence with more parts than a page keeps them all when it is saved", async (t) => {
  const name = unique("Many");
  const path = `fences/${encodeURIComponent(name)}`;
  const features = Array.from({ length: 101 }, (_, index) => ({
    type: "Feature",
    properties: { radius: 50, vehicles: [] },
    geometry: { type: "Point", coordinates: [index / 100, 0] },
  }));
  await api("PUT", path, { type: "FeatureCollection", features });
  t.after(() => removeFence(name));

  const page = await browser.open(t, path);
  await page.getByLabel("Speed limit").fill("30");
  await button(page, "Save fence").click();
  await page.getByRole("link", { name }).waitFor();
  assert.deepEqual(
    (await api("GET", `${path}?limit=10000`)).features.map(({ properties }) => properties.speedLimit),
    features.map(() => 30),
  );
});

test("markup in a plate and in a fence's name stays text", (t) =>
  withMovingVehicle(async ({ key, plate: oldPlate, fix }, entry) => {
    const plate = "<img src=x onerror=ran=1>";
    const name = unique(`"><img src=y onerror=ran=1></a>`);

    await api("PUT", `fences/${encodeURIComponent(name)}`, {
      type: "Feature",
      properties: { name, radius: 20_000, vehicles: [key] },
      geometry: { type: "Point", coordinates: [fix.lon, fix.lat] },
    });
    t.after(() => removeFence(name));
    await entry(name);
    await api("POST", "vehicles", [{ key, plate }]);
    t.after(() => api("POST", "vehicles", [{ key, plate: oldPlate }]));

    const page = await browser.open(t, "");
    const showsAsText = async (locator) => {
      await locator.first().waitFor();
      assert.equal(await page.locator("main img").count(), 0);
      assert.equal(await page.evaluate(() => window.ran), undefined);
    };
    const card = await findOnLiveMap(page, plate);
    await showsAsText(card.getByText(plate));
    await card.getByRole("link").click();
    await showsAsText(page.getByRole("region", { name: "History" }).getByText(`Entered ${name}`));
    await button(page, "Remove the vehicle").click();
    await showsAsText(page.getByRole("dialog").getByText(plate));
    await button(page, "Cancel").click();

    await goTo(page, "Vehicles");
    await page.getByRole("searchbox").fill(key);
    await showsAsText(page.getByRole("cell", { name: plate }));

    await goTo(page, "Alerts");
    await button(page, "Fences").click();
    await showsAsText(
      page
        .getByRole("link")
        .filter({ hasText: plate })
        .filter({ hasText: `Entered ${name}` }),
    );

    await goTo(page, "Fences");
    const listed = page.getByRole("complementary", { name: "Fences" }).getByRole("link", { name });
    await showsAsText(listed);
    await listed.click();
    await showsAsText(page.getByRole("heading", { name }));
    await showsAsText(page.getByRole("complementary", { name: "Fence" }).getByText(plate));
  }));

test("a terminal is enrolled, given another plate, then none, and removed", async (t) => {
  const number = String(randomInt(19_000_000_000, 19_999_999_999));
  const [plate, newPlate] = [unique("NEW"), unique("SET")];
  const page = await browser.open(t, "vehicles");
  await button(page, "Enrol terminals").click();
  await page.getByLabel("One terminal a line").fill(`${number}, ${plate}\nno number`);
  await page.getByRole("alert").getByText("Line 2").waitFor();
  await page.getByLabel("One terminal a line").fill(`${number}, ${plate}\n`);
  await button(page, "Enrol 1 terminal").click();
  await page.getByText("Enrolled 1 terminal.").waitFor();

  await page.getByRole("searchbox").fill(number);
  await page.getByRole("link", { name: plate }).click();
  await page.getByText("No fixes in this period").waitFor();
  await button(page, "Set the plate").click();
  await page.getByRole("textbox", { name: "Plate" }).fill(newPlate);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: newPlate }).waitFor();
  await button(page, "Set the plate").click();
  await page.getByRole("textbox", { name: "Plate" }).clear();
  await button(page, "Save").click();
  await page.getByRole("heading", { name: number }).waitFor();

  await button(page, "Remove the vehicle").click();
  await button(page, "Remove vehicle").click();
  await eventually("the vehicle to go", async () => (await api("GET", `vehicles?search=${number}`)).items.length === 0);
});

test("the sensors page charts a query's results", async (t) => {
  const { stage, row } = await eventually("a result", async () => (await api("GET", "results?limit=1")).items[0]);
  const column = Object.keys(row).findLast((name) => typeof row[name] === "number");
  const page = await browser.open(t, `sensors/${encodeURIComponent(stage)}`);
  await page.getByRole("region", { name: "Latest results" }).getByRole("checkbox", { checked: true }).first().waitFor();

  const chart = page.getByRole("img", { name: `${column} over time`, exact: true });
  await chart.hover();
  assert.match(await chart.locator(".chart-tip strong").first().textContent(), /\d/);
});

test("the pipeline page shows the flow and its figures", async (t) => {
  const { sources, stages } = await api("GET", "pipeline");
  const page = await browser.open(t, "pipeline");
  const flow = page.getByRole("region", { name: "Flow" });
  await flow
    .getByText(/[1-9][\d,]* events?/)
    .first()
    .waitFor();
  assert.deepEqual(
    await flow.locator(".node strong").allTextContents(),
    [...sources, ...stages].map(({ name }) => name),
  );
  for (const name of ["Records per second", "Resident keys"]) {
    await figure(page, name).filter({ hasText: /[1-9]/ }).waitFor();
  }
  await page.getByRole("img", { name: "Hit rate by expiry window" }).waitFor();
});
