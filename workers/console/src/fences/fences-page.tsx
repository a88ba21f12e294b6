import { useCallback, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { useCanEdit } from "../config";
import { useFleet } from "../fleet/use-fleet";
import { useResource } from "../hooks/use-resource";
import { boundsOf } from "../map/geometry";
import { MapView } from "../map/map-view";
import { VehicleLayer } from "../map/vehicle-layer";
import { link, navigate } from "../router";
import { Icon } from "../ui/icon";
import { Loaded } from "../ui/states";
import { type Draft, loadDraft, newDraft, withPart } from "./draft";
import { FenceFacts } from "./fence-facts";
import { FenceForm } from "./fence-form";
import { FenceLayer } from "./fence-layer";
import { FenceList } from "./fence-list";
import { boundsOfParts } from "./shapes";
import { SketchLayer } from "./sketch-layer";
import { useFences } from "./use-fences";

interface Props {
  name: string | null;
  creating: boolean;
  /** The vehicle that a new fence is for. */
  vehicleKey: string | null;
}

function useDraft({ name, creating, vehicleKey }: Props) {
  const load = useCallback(
    async (signal: AbortSignal) => {
      if (name) return await loadDraft(name, signal);
      return creating ? newDraft(vehicleKey) : null;
    },
    [name, creating, vehicleKey],
  );
  const opened = useResource(load);
  const [edited, setEdited] = useState<Draft>();
  useLayoutEffect(() => setEdited(undefined), [load]);
  return { opened, draft: opened.data && (edited ?? opened.data), setDraft: setEdited };
}

export function FencesPage(props: Props) {
  const { name, vehicleKey } = props;
  const canEdit = useCanEdit();
  const creating = props.creating && canEdit;
  const { positions, state, error } = useFleet();
  const fences = useFences();
  const { opened, draft, setDraft } = useDraft({ name, creating, vehicleKey });

  const stored = fences.data?.features;
  const others = useMemo(() => stored?.filter(({ properties }) => properties.name !== name), [stored, name]);
  const vehicle = vehicleKey ? positions.get(vehicleKey) : undefined;
  const bounds = () =>
    boundsOfParts(draft?.parts ?? []) ??
    boundsOf(vehicle ? [vehicle] : []) ??
    boundsOfParts(stored ?? []) ??
    boundsOf(positions.values());
  const isLoaded = Boolean((stored ?? fences.error) && (state !== "loading" || error));
  // Starting a fence keeps the view that was chosen for it.
  const subject = isLoaded ? (name ? opened.data : (vehicleKey ?? "all")) : null;

  const origin = vehicleKey ? link("vehicles", vehicleKey) : link("fences");
  const finish = () => {
    fences.reload();
    navigate(origin);
  };
  return (
    <div class="workspace">
      {name || creating ? (
        <aside class="panel" aria-label="Fence">
          <header class="panel-header">
            <a class="button icon-button" href={origin} aria-label="Back">
              <Icon name="back" />
            </a>
            <h1 class="clip">{name ?? "New fence"}</h1>
          </header>
          <Loaded resource={opened}>
            {() =>
              draft &&
              (canEdit ? <FenceForm draft={draft} onChange={setDraft} onDone={finish} /> : <FenceFacts draft={draft} />)
            }
          </Loaded>
        </aside>
      ) : (
        <FenceList fences={fences} />
      )}
      <MapView subject={subject} bounds={bounds} closestZoom={vehicle ? 13 : 16}>
        <FenceLayer parts={others} />
        <FenceLayer parts={draft?.parts} />
        <VehicleLayer selected={vehicleKey} />
        {draft && canEdit && isLoaded && (
          <SketchLayer
            subject={typeof draft.active === "number" ? draft.parts[draft.active] : draft.active}
            onFinish={(part) => setDraft(withPart(draft, part))}
          />
        )}
      </MapView>
    </div>
  );
}
