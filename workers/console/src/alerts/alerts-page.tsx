import { useState } from "preact/hooks";
import { link, navigate } from "../router";
import { Segments, Select } from "../ui/fields";
import { Icon } from "../ui/icon";
import { AlertList } from "./alert-list";
import { FAMILIES } from "./describe";
import { useAlerts } from "./use-alerts";

const FAMILY_FILTERS = FAMILIES.map(({ title, types }) => [Object.keys(types).join(), title] as const);

export function AlertsPage({ type }: { type: string }) {
  const [live, setLive] = useState(true);
  const alerts = useAlerts({ type }, live);
  const family = FAMILY_FILTERS.find(([types]) => types === type || types.split(",").includes(type))?.[0];
  const filterBy = (types: string) => navigate(link("alerts", null, { type: types }));

  const toggleLive = () => {
    if (!live) alerts.reload();
    setLive(!live);
  };
  // New alerts would push away what the reader has just asked for.
  const pauseAndShowOlder = () => {
    setLive(false);
    alerts.more?.load();
  };
  return (
    <div class="page">
      <header class="page-header">
        <h1 class="grow">Alerts</h1>
        {!live && <span class="muted">New alerts are held back</span>}
        <button onClick={toggleLive}>
          <Icon name={live ? "pause" : "play"} /> {live ? "Pause" : "Resume"}
        </button>
      </header>
      <div class="row wrap">
        <Segments label="Kind" value={family ?? type} options={[["", "All"], ...FAMILY_FILTERS]} onChange={filterBy} />
        {family && (
          <Select
            label="Type"
            value={type}
            options={[[family, "All types"], ...family.split(",").map((one) => [one, one] as const)]}
            onChange={filterBy}
          />
        )}
      </div>
      <div class="card">
        <AlertList
          layout="wide"
          alerts={{ ...alerts, more: alerts.more && { ...alerts.more, load: pauseAndShowOlder } }}
        />
      </div>
    </div>
  );
}
