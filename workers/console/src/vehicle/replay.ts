import type { Fix } from "../api/types";
import { Channel } from "../channel";
import { SILENCE } from "../fleet/position";
import { heading, unwrap } from "../map/geometry";

/** A clock that runs along a track of at least one fix. */
export class Replay {
  readonly changes = new Channel();
  readonly times: number[];
  readonly start: number;
  readonly end: number;
  time: number;
  rate = 60;
  #frame?: number;

  constructor(readonly fixes: Fix[]) {
    this.times = fixes.map((fix) => Date.parse(fix.time));
    this.time = this.start = this.times[0]!;
    this.end = this.times.at(-1)!;
  }

  get playing() {
    return this.#frame !== undefined;
  }

  play() {
    if (this.time >= this.end) this.time = this.start;
    let before: number | undefined;
    const step = (now: number) => {
      this.#frame = requestAnimationFrame(step);
      const index = this.#index();
      // Nothing is known about a silence, so there is nothing to watch.
      const from = this.silenceFollows(index) ? this.times[index + 1]! : this.time;
      this.seek(from + Math.min(1000, now - (before ?? now)) * this.rate);
      before = now;
      if (this.time >= this.end) this.pause();
    };
    this.#frame = requestAnimationFrame(step);
    this.changes.publish();
  }

  pause() {
    if (this.#frame !== undefined) cancelAnimationFrame(this.#frame);
    this.#frame = undefined;
    this.changes.publish();
  }

  seek(time: number) {
    this.time = Math.max(this.start, Math.min(this.end, time));
    this.changes.publish();
  }

  setRate(rate: number) {
    this.rate = rate;
    this.changes.publish();
  }

  silenceFollows(index: number) {
    return (this.times[index + 1] ?? 0) - this.times[index]! > SILENCE;
  }

  /** Where the vehicle was at `time`, between the fixes on both sides. */
  position() {
    const index = this.#index();
    const from = this.fixes[index]!;
    const to = this.fixes[index + 1];
    if (!to || this.silenceFollows(index)) return { ...from, heading: null };
    const share = (this.time - this.times[index]!) / (this.times[index + 1]! - this.times[index]!);
    const between = (first: number, second: number) => first + (second - first) * share;
    return {
      lat: between(from.lat, to.lat),
      lon: between(from.lon, unwrap(to.lon, from.lon)),
      speed: from.speed,
      heading: from.lat === to.lat && from.lon === to.lon ? null : heading(from, to),
    };
  }

  /** That of the last fix up to `time`. */
  #index() {
    let [low, high] = [0, this.times.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.times[middle]! <= this.time) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}
