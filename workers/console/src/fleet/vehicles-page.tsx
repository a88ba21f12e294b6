import { useState } from "preact/hooks";
import type { Vehicle } from "../api/types";
import { useCanEdit, useConfig } from "../config";
import { formatAge, formatPlace, formatSpeed, plural, UNKNOWN } from "../format";
import { link } from "../router";
import { SearchBox } from "../ui/fields";
import { Icon } from "../ui/icon";
import { Loaded, More } from "../ui/states";
import { EnrolDialog } from "./enrol-dialog";
import { fleet } from "./fleet";
import { NoVehicles } from "./no-vehicles";
import { StatusBadge } from "./status";
import { useFleet, useVehicleSearch } from "./use-fleet";

export function VehiclesPage() {
  const { terminals } = useConfig();
  const canEdit = useCanEdit();
  const [text, setText] = useState("");
  const [enrolling, setEnrolling] = useState(false);
  const [enrolled, setEnrolled] = useState<number>();
  const found = useVehicleSearch(text, 100);
  return (
    <div class="page">
      <header class="page-header">
        <h1>Vehicles</h1>
        <span class="grow muted" role="status">
          {enrolled !== undefined && `Enrolled ${plural(enrolled, "terminal")}.`}
        </span>
        <SearchBox label="Search by id or plate" value={text} onChange={setText} />
        {canEdit && terminals && (
          <button class="primary" onClick={() => setEnrolling(true)}>
            <Icon name="plus" /> Enrol terminals
          </button>
        )}
      </header>
      <div class="card">
        <Loaded resource={found}>
          {(vehicles) =>
            vehicles.length ? <VehicleTable vehicles={vehicles} /> : <NoVehicles search={found.search} />
          }
        </Loaded>
        <More more={found.more} label="Show more" />
      </div>
      {enrolling && (
        <EnrolDialog
          onClose={() => setEnrolling(false)}
          onEnrolled={(count) => {
            setEnrolled(count);
            found.reload();
            fleet.reloadWithin(0);
          }}
        />
      )}
    </div>
  );
}

function VehicleTable({ vehicles }: { vehicles: Vehicle[] }) {
  const { positions } = useFleet();
  return (
    <table>
      <thead>
        <tr>
          <th>Vehicle</th>
          <th class="wide-only">Id</th>
          <th>Status</th>
          <th class="number">Speed</th>
          <th class="number wide-only">Position</th>
          <th class="number">Latest fix</th>
        </tr>
      </thead>
      <tbody>
        {vehicles.map(({ key, plate }) => {
          const position = positions.get(key);
          return (
            <tr key={key}>
              <td>
                <a class="row-link" href={link("vehicles", key)}>
                  {plate || key}
                </a>
              </td>
              <td class="muted wide-only">{key}</td>
              <td>
                <StatusBadge position={position} />
              </td>
              <td class="number">{formatSpeed(position?.speed)}</td>
              <td class="number muted wide-only">{position ? formatPlace(position) : UNKNOWN}</td>
              <td class="number muted">{position ? formatAge(position.time) : UNKNOWN}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
