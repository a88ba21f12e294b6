import { useState } from "preact/hooks";
import { send, vehiclePath } from "../api/client";
import type { Command, TerminalRecord, Vehicle } from "../api/types";
import { useConfig } from "../config";
import { fleet } from "../fleet/fleet";
import { formatPlace, formatTime } from "../format";
import { useAction } from "../hooks/use-action";
import { link, navigate } from "../router";
import { Dialog } from "../ui/dialog";
import { Checkbox, Field } from "../ui/fields";
import { Icon, IconButton } from "../ui/icon";
import { ErrorNote } from "../ui/states";

const command = (key: string, body: Command) =>
  send<{ position: TerminalRecord | null }>("POST", `${vehiclePath(key)}/commands`, body);

function whereabouts(record: TerminalRecord | null) {
  const { valid, lat, lon, time } = record ?? {};
  if (!valid || lat === undefined || lon === undefined) return "The terminal has no fix.";
  return `It was at ${formatPlace({ lat, lon })}${time ? ` at ${formatTime(time)}` : ""}.`;
}

export function Actions({ vehicle, onChange }: { vehicle: Vehicle; onChange: () => void }) {
  const { terminals } = useConfig();
  const [open, setOpen] = useState<"text" | "plate" | "removal">();
  const [outcome, setOutcome] = useState("");
  const locating = useAction();
  const dialog = { vehicle, onClose: () => setOpen(undefined) };

  const locate = async () => {
    setOutcome("");
    const { position } = await command(vehicle.key, { type: "locate" });
    setOutcome(whereabouts(position));
    onChange();
  };
  return (
    <>
      <div class="row actions">
        {terminals && (
          <>
            <button title="Send a text to the driver" onClick={() => setOpen("text")}>
              <Icon name="message" /> Text
            </button>
            <button
              title="Ask the terminal where it is now"
              disabled={locating.busy}
              aria-busy={locating.busy}
              onClick={() => locating.run(locate)}
            >
              <Icon name="locate" /> Locate
            </button>
          </>
        )}
        <a
          class="button"
          aria-label="Draw a fence"
          title="Draw a fence for this vehicle"
          href={link("fences", null, { new: 1, vehicle: vehicle.key })}
        >
          <Icon name="polygon" /> Fence
        </a>
        <span class="grow" />
        <IconButton icon="edit" label="Set the plate" onClick={() => setOpen("plate")} />
        <IconButton icon="remove" label="Remove the vehicle" onClick={() => setOpen("removal")} />
      </div>
      <ErrorNote error={locating.error} />
      {outcome && (
        <p class="muted" role="status">
          {outcome}
        </p>
      )}
      {open === "text" && <TextDialog {...dialog} onDone={() => setOutcome("The terminal has confirmed the text.")} />}
      {open === "plate" && <PlateDialog {...dialog} onDone={onChange} />}
      {open === "removal" && <RemovalDialog {...dialog} onDone={() => navigate(link("vehicles"))} />}
    </>
  );
}

interface DialogProps {
  vehicle: Vehicle;
  onDone: () => void;
  onClose: () => void;
}

function TextDialog({ vehicle, onDone, onClose }: DialogProps) {
  const [text, setText] = useState("");
  const [speak, setSpeak] = useState(false);
  const sendText = () => command(vehicle.key, { type: "text", text, speak }).then(onDone);
  return (
    <Dialog
      title="Send a text to the driver"
      confirm="Send"
      disabled={!text.trim()}
      action={sendText}
      onClose={onClose}
    >
      <Field label="Text">
        <textarea rows={4} value={text} onInput={(event) => setText(event.currentTarget.value)} />
      </Field>
      <Checkbox label="Also read it out" value={speak} onChange={setSpeak} />
    </Dialog>
  );
}

function PlateDialog({ vehicle, onDone, onClose }: DialogProps) {
  const [plate, setPlate] = useState(vehicle.plate ?? "");
  // An empty plate removes the old one, where a missing one would keep it.
  const save = () => send("POST", "vehicles", [{ key: vehicle.key, plate }]).then(onDone);
  return (
    <Dialog title="Set the plate" confirm="Save" action={save} onClose={onClose}>
      <Field label="Plate">
        <input value={plate} onInput={(event) => setPlate(event.currentTarget.value)} />
      </Field>
    </Dialog>
  );
}

function RemovalDialog({ vehicle: { key, plate }, onDone, onClose }: DialogProps) {
  const remove = async () => {
    await send("DELETE", vehiclePath(key));
    fleet.forget(key);
    onDone();
  };
  return (
    <Dialog title={`Remove ${plate || key}?`} confirm="Remove vehicle" destructive action={remove} onClose={onClose}>
      <p>Its state, history and own fences are deleted. This cannot be undone.</p>
      <p class="muted">Topics and the archive keep what they have.</p>
    </Dialog>
  );
}
