import { useState } from "preact/hooks";
import { useFleet, useVehicleSearch } from "../fleet/use-fleet";
import { moveFocusByArrows } from "../ui/arrow-keys";
import { SearchBox, Segments } from "../ui/fields";
import { Icon, IconButton } from "../ui/icon";
import { ErrorNote } from "../ui/states";

const SCOPES = [
  [false, "All vehicles"],
  [true, "Chosen vehicles"],
] as const;

/** No list at all stands for every vehicle. */
export function Assignment({ vehicles, onChange }: { vehicles?: string[]; onChange: (keys?: string[]) => void }) {
  const { nameOf } = useFleet();
  const [lastChosen, setLastChosen] = useState<string[]>([]);
  const setScope = (chosen: boolean) => {
    if (vehicles) setLastChosen(vehicles);
    onChange(chosen ? (vehicles ?? lastChosen) : undefined);
  };
  return (
    <div class="field">
      <span>Applies to</span>
      <Segments label="Applies to" value={vehicles !== undefined} options={SCOPES} onChange={setScope} />
      {vehicles && (
        <>
          <div class="row wrap chips">
            {vehicles.map((key) => (
              <span key={key} class="tag" title={key}>
                <span class="clip">{nameOf(key)}</span>
                <IconButton
                  icon="close"
                  label={`Unassign ${nameOf(key)}`}
                  onClick={() => onChange(vehicles.filter((other) => other !== key))}
                />
              </span>
            ))}
            {!vehicles.length && <span class="muted">No vehicle yet, so the fence reports nothing.</span>}
          </div>
          <VehicleAdder chosen={vehicles} onAdd={(key) => onChange([...vehicles, key])} />
        </>
      )}
    </div>
  );
}

function VehicleAdder({ chosen, onAdd }: { chosen: string[]; onAdd: (key: string) => void }) {
  const [text, setText] = useState("");
  const { data, error, search } = useVehicleSearch(text, 8);
  const offered = search ? data?.filter(({ key }) => !chosen.includes(key)) : undefined;
  const onKeyDown = (event: KeyboardEvent) => {
    moveFocusByArrows(event);
    // Enter in the search box would otherwise save the fence.
    if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    if (offered?.[0] && search === text.trim()) onAdd(offered[0].key);
  };
  return (
    <div onKeyDown={onKeyDown}>
      <SearchBox label="Add by id or plate" value={text} onChange={setText} />
      <ErrorNote error={error} />
      {offered?.map(({ key, plate }) => (
        <button key={key} type="button" class="item" onClick={() => onAdd(key)}>
          <Icon name="plus" />
          <span class="grow clip">{plate || key}</span>
          {plate && <small class="muted">{key}</small>}
        </button>
      ))}
      {offered?.length === 0 && <p class="more muted">No other vehicle matches.</p>}
    </div>
  );
}
