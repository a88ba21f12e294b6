import type { Alert } from "../api/types";
import { fleet } from "../fleet/fleet";
import { useFleet } from "../fleet/use-fleet";
import { formatTime } from "../format";
import type { Pages } from "../hooks/use-pages";
import { link } from "../router";
import { Icon } from "../ui/icon";
import { Empty, Loaded, More } from "../ui/states";
import { describe } from "./describe";

interface Props {
  alerts: Pages<Alert>;
  /** `wide` gives each alert one line; `own` leaves out the vehicle, on whose page the list is. */
  layout?: "narrow" | "wide" | "own";
}

export function AlertList({ alerts, layout = "narrow" }: Props) {
  useFleet();
  return (
    <>
      <Loaded resource={alerts}>
        {(items) =>
          items.length ? (
            <div class={`alerts ${layout}`}>
              {items.map((alert) => (
                <AlertItem key={alert.id} alert={alert} />
              ))}
            </div>
          ) : (
            <Empty icon="bell" title="No alerts">
              New ones appear here as they happen.
            </Empty>
          )
        }
      </Loaded>
      <More more={alerts.more} label="Show older" />
    </>
  );
}

function destination({ key, lat, time }: Alert) {
  const isVehicle = key !== undefined && (lat !== undefined || fleet.has(key));
  return isVehicle ? link("vehicles", key, { at: time }) : link("sensors", null, { key });
}

function AlertItem({ alert }: { alert: Alert }) {
  const { icon, severity, sentence } = describe(alert);
  return (
    <a class="item alert" href={destination(alert)}>
      <span class={`alert-icon ${severity}`}>
        <Icon name={icon} />
      </span>
      <strong class="clip">{alert.key ? fleet.nameOf(alert.key) : alert.stage}</strong>
      <span class="sentence">{sentence}</span>
      <span class="tag">{alert.stage}</span>
      <time class="muted" dateTime={alert.time}>
        {formatTime(alert.time)}
      </time>
    </a>
  );
}
