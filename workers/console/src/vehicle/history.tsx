import { useState } from "preact/hooks";
import { AlertList } from "../alerts/alert-list";
import { useAlerts } from "../alerts/use-alerts";
import type { Stop, Track, Trip } from "../api/types";
import { formatClock, formatDistance, formatDuration, formatPlace, formatSpeed, formatTime } from "../format";
import { usePages } from "../hooks/use-pages";
import type { Resource } from "../hooks/use-resource";
import { Segments } from "../ui/fields";
import { Empty, Loaded, More } from "../ui/states";
import { type Period, periodQuery } from "./period";

const TABS = ["Events", "Trips", "Stops"].map((tab) => [tab, tab] as const);

interface Props {
  vehicleKey: string;
  period: Period;
  track: Resource<Track>;
  onSeek: (time: string) => void;
}

export function History(props: Props) {
  const [tab, setTab] = useState("Events");
  return (
    <section aria-label="History">
      <div class="tabs">
        <Segments label="History" value={tab} options={TABS} onChange={setTab} />
      </div>
      {tab === "Events" && <Events {...props} />}
      {tab === "Trips" && <Trips {...props} />}
      {tab === "Stops" && (
        <Loaded resource={props.track}>{({ stops }) => <Stops stops={stops} onSeek={props.onSeek} />}</Loaded>
      )}
    </section>
  );
}

function Events({ vehicleKey, period }: Props) {
  const { from, to } = periodQuery(period);
  const isOpenEnded = period.span !== undefined;
  const alerts = useAlerts({ key: vehicleKey, from, to: isOpenEnded ? undefined : to }, isOpenEnded);
  return <AlertList layout="own" alerts={alerts} />;
}

function Trips({ vehicleKey, period, onSeek }: Props) {
  const trips = usePages<Trip>("trips", { key: vehicleKey, ...periodQuery(period) });
  return (
    <>
      <Loaded resource={trips}>
        {(items) =>
          items.length ? (
            items.map(({ id, start, end, duration, peak, distance }) => (
              <Entry
                key={id}
                title={`${formatTime(start)} – ${formatClock(Date.parse(end))}`}
                detail={`${formatDuration(duration)} · top speed ${formatSpeed(peak)}`}
                figure={formatDistance(distance)}
                onClick={() => onSeek(start)}
              />
            ))
          ) : (
            <Empty icon="truck" title="No trip ended in this period" />
          )
        }
      </Loaded>
      <More more={trips.more} label="Show older" />
    </>
  );
}

function Stops({ stops, onSeek }: { stops: Stop[]; onSeek: Props["onSeek"] }) {
  if (!stops.length) return <Empty icon="clock" title="No stops in this period" />;
  return stops
    .toReversed()
    .map((stop) => (
      <Entry
        key={stop.time}
        title={formatTime(stop.time)}
        detail={formatPlace(stop)}
        figure={formatDuration(stop.duration)}
        onClick={() => onSeek(stop.time)}
      />
    ));
}

const Entry = (props: { title: string; detail: string; figure: string; onClick: () => void }) => (
  <button class="item" onClick={props.onClick}>
    <span class="grow lines">
      {props.title}
      <small class="muted">{props.detail}</small>
    </span>
    <strong>{props.figure}</strong>
  </button>
);
