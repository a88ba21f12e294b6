import type { Alert } from "../api/types";
import { capitalise, formatDistance, formatDuration, formatNumber, formatSpeed, formatTime, toWords } from "../format";
import type { IconName } from "../ui/icon";

export type Severity = "danger" | "warning" | "fence" | "calm";

type Wording = [severity: Severity, sentence: (alert: Alert) => string];

interface Family {
  title: string;
  icon: IconName;
  types: Record<string, Wording>;
}

const lasting = ({ duration = 0 }: Alert) => formatDuration(duration);
const covering = ({ distance = 0 }: Alert) => formatDistance(distance);
const driven = (alert: Alert) => formatDuration(alert.driven ?? 0);
const topSpeed = ({ peak }: Alert) => (peak == null ? "" : `, up to ${formatSpeed(peak)}`);
const speedChange = ({ from = 0, to }: Alert) => `from ${Math.round(from)} to ${formatSpeed(to)}`;
const alarmName = ({ alarm = "unnamed" }: Alert) => (alarm === "sos" ? "SOS" : toWords(alarm));
const reading = (value = 0) => formatNumber(value);

export const FAMILIES: Family[] = [
  {
    title: "Fences",
    icon: "polygon",
    types: {
      "fence.enter": ["fence", (alert) => `Entered ${alert.fence}`],
      "fence.exit": ["fence", (alert) => `Left ${alert.fence}`],
      "fence.cross": ["fence", (alert) => `Passed through ${alert.fence}`],
    },
  },
  {
    title: "Speeding",
    icon: "gauge",
    types: {
      "overspeed.start": ["danger", (alert) => `Went over the limit of ${formatSpeed(alert.limit)}`],
      "overspeed.end": ["calm", (alert) => `Was speeding for ${lasting(alert)}${topSpeed(alert)}`],
    },
  },
  {
    title: "Trips",
    icon: "truck",
    types: {
      "trip.start": ["calm", () => "Set off on a trip"],
      "trip.end": ["calm", (alert) => `Arrived after ${covering(alert)} in ${lasting(alert)}${topSpeed(alert)}`],
      "trip.slow": ["calm", (alert) => `Crawled ${covering(alert)} in ${lasting(alert)}`],
      stop: ["calm", (alert) => `Stood for ${lasting(alert)}`],
      "idling.start": ["warning", () => "Began to idle"],
      "idling.end": ["calm", (alert) => `Stopped idling after ${lasting(alert)}`],
    },
  },
  {
    title: "Hard driving",
    icon: "gauge",
    types: {
      "harsh.acceleration": ["warning", (alert) => `Accelerated hard ${speedChange(alert)}`],
      "harsh.braking": ["warning", (alert) => `Braked hard ${speedChange(alert)}`],
    },
  },
  {
    title: "Fatigue",
    icon: "clock",
    types: {
      "fatigue.warning": ["warning", (alert) => `Needs a rest soon, after ${driven(alert)} of driving`],
      "fatigue.start": ["danger", (alert) => `Has driven ${driven(alert)} without a rest`],
      "fatigue.end": ["calm", (alert) => `Took a rest after ${driven(alert)} of driving`],
      "fatigue.daily": ["danger", (alert) => `Has driven ${driven(alert)} in one day`],
    },
  },
  {
    title: "Routes",
    icon: "route",
    types: {
      "route.leave": ["warning", (alert) => `Left the route ${alert.fence}`],
      "route.return": [
        "calm",
        (alert) =>
          alert.reason
            ? `Is no longer off the route ${alert.fence}`
            : `Returned to ${alert.fence} after a detour of ${covering(alert)} in ${lasting(alert)}`,
      ],
    },
  },
  {
    title: "Alarms",
    icon: "warning",
    types: {
      "alarm.start": ["danger", (alert) => `Raised the ${alarmName(alert)} alarm`],
      "alarm.end": ["calm", (alert) => `Cleared the ${alarmName(alert)} alarm`],
    },
  },
  {
    title: "Thresholds",
    icon: "pulse",
    types: {
      "threshold.start": [
        "danger",
        ({ band, side, value, limit }) =>
          `${band} ${side === "low" ? "fell" : "rose"} to ${reading(value)}, past the limit of ${reading(limit)}`,
      ],
      "threshold.end": [
        "calm",
        (alert) => `The ${alert.band} alarm ended after ${lasting(alert)}, with a peak of ${reading(alert.peak)}`,
      ],
      "silence.start": ["warning", (alert) => `Has sent nothing since ${formatTime(alert.since ?? alert.time)}`],
      "silence.end": ["calm", (alert) => `Reports again after ${lasting(alert)}`],
    },
  },
];

export function describe(alert: Alert) {
  const family = FAMILIES.find(({ types }) => Object.hasOwn(types, alert.type));
  const [severity, sentence]: Wording = family?.types[alert.type] ?? ["calm", ({ type }) => toWords(type)];
  const reason = alert.reason ? ` (${toWords(alert.reason)})` : "";
  return { icon: family?.icon ?? "bell", severity, sentence: capitalise(sentence(alert)) + reason };
}
