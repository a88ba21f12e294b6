export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
const collator = new Intl.Collator("en", { numeric: true });

export const compareNames = (a: string, b: string) => collator.compare(a, b);

export const formatCount = (count: number) => whole.format(count);

export const formatNumber = (value: number) => (Math.abs(value) >= 1000 ? whole : significant).format(value);

export const formatPercent = (share: number) => `${formatNumber(share * 100)}%`;

export const formatSpeed = (speed: number | null | undefined) =>
  speed == null ? UNKNOWN : `${whole.format(speed)}\u00a0km/h`;

export const formatDistance = (metres: number) =>
  metres < 1000 ? `${whole.format(metres)} m` : `${tenths.format(metres / 1000)} km`;

export const formatPlace = ({ lat, lon }: { lat: number; lon: number }) => `${lat.toFixed(5)}, ${lon.toFixed(5)}`;

export const plural = (count: number, noun: string) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatBytes(bytes: number) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${tenths.format(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function formatDuration(seconds: number) {
  if (seconds < 1) return `${formatNumber(seconds)} s`;
  const rounded = Math.round(seconds);
  const pair = (large: number, largeUnit: string, small: number, smallUnit: string) =>
    `${Math.floor(large)} ${largeUnit}${small >= 1 ? ` ${Math.floor(small)} ${smallUnit}` : ""}`;
  if (rounded < 60) return `${rounded} s`;
  if (rounded < 3600) return pair(rounded / 60, "min", rounded < 600 ? rounded % 60 : 0, "s");
  if (rounded < 86400) return pair(rounded / 3600, "h", (rounded % 3600) / 60, "min");
  return pair(rounded / 86400, "d", (rounded % 86400) / 3600, "h");
}

export function formatAge(time: number) {
  const age = Date.now() - time;
  return age < SECOND ? "just now" : `${formatDuration(age / SECOND)} ago`;
}

export const formatClock = (time: number) => clock.format(time);

export const formatDate = (time: number) => calendar.format(time);

/** Leaves out the date if it is today's. */
export function formatTime(time: number | string) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock.format(date) : `${calendar.format(date)}, ${clock.format(date)}`;
}

export const toRfc3339 = (time: number) => new Date(time).toISOString();

/** `antennaCut` and `antenna.cut` become `antenna cut`. */
export const toWords = (name: string) =>
  name
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replaceAll(".", " ")
    .toLowerCase();

export const capitalise = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** Any JSON as a phrase. */
export function formatValue(value: unknown): string {
  if (typeof value === "number") return formatNumber(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return isTime(value) ? formatTime(value) : value;
  if (Array.isArray(value)) return value.map(formatValue).join(", ");
  return Object.entries(value ?? {})
    .map(([name, inner]) => [toWords(name), formatValue(inner)])
    .filter(([, text]) => text)
    .map((words) => words.join(": "))
    .join(" · ");
}

const isTime = (text: string) => /^\d{4}-\d\d-\d\dT.*Z$/.test(text) && !Number.isNaN(Date.parse(text));
