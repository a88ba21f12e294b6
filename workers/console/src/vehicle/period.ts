import { DAY, HOUR, SECOND, toRfc3339 } from "../format";

export interface Period {
  from: number;
  to: number;
  /** Set if the period ends with the latest fix. */
  span?: number;
}

export function periodUpTo(latestFix: number, span: number): Period {
  // The end is exclusive, and must not cut off that fix.
  const to = Math.floor(latestFix / SECOND) * SECOND + SECOND;
  return { from: to - span, to, span };
}

/** The day up to the latest fix, or the hours around a moment that is older. */
export function openingPeriod(latestFix: number, moment: number | null): Period {
  const day = periodUpTo(Math.max(latestFix, moment ?? 0), DAY);
  return moment === null || moment >= day.from ? day : { from: moment - HOUR, to: moment + HOUR };
}

export const periodQuery = ({ from, to }: Period) => ({ from: toRfc3339(from), to: toRfc3339(to) });
