import { get, LARGEST_PAGE } from "../api/client";
import { stream } from "../api/stream";
import type { Page, PositionReport, Vehicle } from "../api/types";
import { Channel } from "../channel";
import { MINUTE, SECOND } from "../format";
import { locate, type Located } from "./position";

/** Further vehicles show once they report. */
const MOST_LOADED = 100_000;
const RETRY_DELAY = 5 * SECOND;

/** The plate and latest position of each vehicle, kept up to date from the stream. */
class Fleet {
  readonly positions = new Map<string, Located>();
  readonly changes = new Channel();
  /** Each second, which is often enough for text, and lets ages advance while nothing reports. */
  readonly ticks = new Channel();
  state: "loading" | "complete" | "partial" = "loading";
  error?: Error;
  readonly #plates = new Map<string, string | null>();
  #loading = false;
  #reloadAt = Infinity;

  follow() {
    stream.positions.subscribe((reports) => {
      for (const report of reports) this.#move(report);
      // The stream has no plates.
      if (this.state === "complete" && reports.some(([key]) => !this.#plates.has(key))) this.reloadWithin(MINUTE / 2);
      this.changes.publish();
    });
    stream.gaps.subscribe(() => this.reloadWithin(0));
    setInterval(() => {
      if (!this.#loading && Date.now() >= this.#reloadAt) void this.#load();
      this.ticks.publish();
    }, SECOND);
    // Vehicles fall silent without a message.
    setInterval(() => this.changes.publish(), MINUTE / 4);
    void this.#load();
  }

  has = (key: string) => this.#plates.has(key) || this.positions.has(key);

  nameOf = (key: string) => this.#plates.get(key) || key;

  learn(vehicles: Vehicle[]) {
    for (const { key, plate, fix } of vehicles) {
      this.#plates.set(key, plate);
      if (fix) this.#move([key, Date.parse(fix.time), fix.lat, fix.lon, fix.speed]);
    }
    this.changes.publish();
    this.ticks.publish();
  }

  forget(key: string) {
    this.#plates.delete(key);
    this.positions.delete(key);
  }

  #move(report: PositionReport) {
    const [key, time] = report;
    const before = this.positions.get(key);
    if (!before || time > before.time) this.positions.set(key, locate(report, before));
  }

  reloadWithin(delay: number) {
    this.#reloadAt = Math.min(this.#reloadAt, Date.now() + delay);
  }

  async #load() {
    this.#loading = true;
    this.#reloadAt = Infinity;
    try {
      const unlisted = new Set(this.#plates.keys());
      let cursor: string | null = null;
      let loaded = 0;
      do {
        const page: Page<Vehicle> = await get("vehicles", { limit: LARGEST_PAGE, cursor });
        this.learn(page.items);
        for (const { key } of page.items) unlisted.delete(key);
        loaded += page.items.length;
        cursor = page.next;
      } while (cursor && loaded < MOST_LOADED);
      if (!cursor) for (const key of unlisted) this.forget(key);
      this.state = cursor ? "partial" : "complete";
      this.error = undefined;
    } catch (error) {
      this.error = error as Error;
      this.reloadWithin(RETRY_DELAY);
    }
    this.#loading = false;
    this.ticks.publish();
  }
}

export const fleet = new Fleet();
