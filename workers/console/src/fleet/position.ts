import type { Place, PositionReport } from "../api/types";
import { HOUR, MINUTE } from "../format";
import { distance, heading, mercatorX, mercatorY } from "../map/geometry";

export const STATUSES = ["moving", "standing", "silent"] as const;
export type Status = (typeof STATUSES)[number];

/** As for the stages, which end a trip after so long. */
export const SILENCE = 10 * MINUTE;
const SLOWEST_MOVING = 3;
/** A receiver drifts by so many metres, in no direction that means anything. */
const DRIFT = 5;

export interface Located extends Place {
  key: string;
  time: number;
  speed: number | null;
  heading: number | null;
  x: number;
  y: number;
}

export function locate([key, time, lat, lon, speed]: PositionReport, before?: Located): Located {
  const located = {
    key,
    time,
    lat,
    lon,
    speed,
    heading: before?.heading ?? null,
    x: mercatorX(lon),
    y: mercatorY(lat),
  };
  if (before) {
    const metres = distance(before, located);
    if (metres > DRIFT) located.heading = heading(before, located);
    located.speed ??= metres / 1000 / ((time - before.time) / HOUR);
  }
  return located;
}

export function statusOf({ time, speed }: Located, now: number): Status {
  if (now - time > SILENCE) return "silent";
  return (speed ?? 0) >= SLOWEST_MOVING ? "moving" : "standing";
}
