import { useState } from "preact/hooks";
import { NoVehicles } from "../fleet/no-vehicles";
import { statusOf } from "../fleet/position";
import { StatusDot, statusLabel } from "../fleet/status";
import { useFleet, useVehicleSearch } from "../fleet/use-fleet";
import { formatSpeed } from "../format";
import { moveFocusByArrows } from "../ui/arrow-keys";
import { SearchBox } from "../ui/fields";
import { Loaded, More } from "../ui/states";

export function VehicleFinder({ selected, onPick }: { selected?: string; onPick: (key: string) => void }) {
  const { positions } = useFleet();
  const [text, setText] = useState("");
  const found = useVehicleSearch(text, 50);
  const pickFirst = (event: Event) => {
    event.preventDefault();
    const first = found.data?.[0];
    if (first && found.search === text.trim()) onPick(first.key);
  };
  return (
    <aside class="panel" aria-label="Vehicles" onKeyDown={moveFocusByArrows}>
      <form class="panel-header" role="search" onSubmit={pickFirst}>
        <SearchBox label="Search by id or plate" value={text} onChange={setText} />
      </form>
      <div class="scroll">
        <Loaded resource={found}>
          {(vehicles) =>
            vehicles.length ? (
              vehicles.map(({ key, plate }) => {
                const position = positions.get(key);
                const isMoving = position && statusOf(position, Date.now()) === "moving";
                return (
                  <button key={key} class="item" aria-current={key === selected} onClick={() => onPick(key)}>
                    <StatusDot position={position} />
                    <span class="grow lines">
                      <strong class="clip">{plate || key}</strong>
                      {plate && <small class="muted clip">{key}</small>}
                    </span>
                    <span class={isMoving ? "" : "muted"}>
                      {isMoving ? formatSpeed(position.speed) : statusLabel(position)}
                    </span>
                  </button>
                );
              })
            ) : (
              <NoVehicles search={found.search} />
            )
          }
        </Loaded>
        <More more={found.more} label="Show more" />
      </div>
    </aside>
  );
}
