import { setTimeout as pause } from "node:timers/promises";

const { EBBWAY_URL, EBBWAY_TOKEN } = process.env;
if (!EBBWAY_URL) throw new Error("Set EBBWAY_URL to the address of a running server, such as that of `ebbway demo`.");

export const PATIENCE = 90_000;
const PARKED_AFTER = 30_000;
export const baseUrl = new URL(EBBWAY_URL.replace(/\/?$/, "/"));
export const credentials = EBBWAY_TOKEN ? { username: "tests", password: EBBWAY_TOKEN } : undefined;

export async function api(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (credentials) headers.Authorization = `Basic ${btoa(`${credentials.username}:${credentials.password}`)}`;
  const response = await fetch(new URL(`api/v1/${path}`, baseUrl), { method, headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
  return response.status === 204 ? undefined : response.json();
}

/** Asks until `probe` gives something, and returns that. */
export async function eventually(what, probe) {
  const deadline = Date.now() + PATIENCE;
  while (Date.now() < deadline) {
    const found = await probe();
    if (found) return found;
    await pause(200);
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

/** One that reports now, and has a track to replay. */
const movingVehicle = () =>
  eventually("a moving vehicle", async () => {
    const { items } = await api("GET", "vehicles?limit=1000");
    const moving = items.filter(({ plate, fix }) => plate && fix?.speed > 20);
    for (const vehicle of moving.sort((a, b) => Date.parse(b.fix.time) - Date.parse(a.fix.time)).slice(0, 10)) {
      const to = Date.parse(vehicle.fix.time);
      const hour = new URLSearchParams({ from: new Date(to - 3_600_000).toISOString(), to: vehicle.fix.time });
      const { distance } = await api("GET", `vehicles/${encodeURIComponent(vehicle.key)}/track?${hour}`);
      if (distance > 100) return vehicle;
    }
  });

/**
 * Runs `scenario` on a moving vehicle. It gets the vehicle and a function that waits for its entry into a fence.
 * One that parks at the wrong moment never reports that entry, and another then takes its place.
 */
export async function withMovingVehicle(scenario, spares = 2) {
  const vehicle = await movingVehicle();
  const parked = new Error("The vehicle has parked.");
  const key = encodeURIComponent(vehicle.key);
  const entry = (fence) =>
    eventually(`the entry into ${fence}`, async () => {
      const { items } = await api("GET", `events?type=fence.enter&key=${key}`);
      if (items.some((event) => event.fence === fence)) return true;
      const { fix } = await api("GET", `vehicles/${key}`);
      if (spares && Date.now() - Date.parse(fix.time) > PARKED_AFTER) throw parked;
    });
  try {
    await scenario(vehicle, entry);
  } catch (error) {
    if (error !== parked) throw error;
    await withMovingVehicle(scenario, spares - 1);
  }
}

export const removeFence = (name) => api("DELETE", `fences/${encodeURIComponent(name)}`);
