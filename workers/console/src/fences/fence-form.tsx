import { useState } from "preact/hooks";
import { useAction } from "../hooks/use-action";
import { Dialog } from "../ui/dialog";
import { Field, NumberField } from "../ui/fields";
import { Icon } from "../ui/icon";
import { ErrorNote } from "../ui/states";
import { Assignment } from "./assignment";
import { type Draft, removeFence, rulesOf, saveFence } from "./draft";
import { PartList } from "./part-list";

interface Props {
  draft: Draft;
  onChange: (draft: Draft) => void;
  onDone: () => void;
}

export function FenceForm({ draft, onChange, onDone }: Props) {
  const { run, busy, error } = useAction();
  const [removing, setRemoving] = useState(false);
  const { savedName } = draft;
  const { speedLimit, vehicles } = rulesOf(draft);
  const setRules = (rules: Draft["rules"]) => onChange({ ...draft, rules: { ...draft.rules, ...rules } });
  const save = (event: Event) => {
    event.preventDefault();
    run(() => saveFence(draft).then(onDone));
  };
  return (
    <>
      <form class="scroll" onSubmit={save}>
        <div class="section stack loose">
          <Field label="Name">
            <input
              required
              pattern=".*\S.*"
              value={draft.name}
              onInput={(event) => onChange({ ...draft, name: event.currentTarget.value })}
            />
          </Field>
          <PartList draft={draft} onChange={onChange} />
          <NumberField
            label="Speed limit (km/h)"
            placeholder="None of its own"
            value={speedLimit}
            onChange={(limit) => setRules({ speedLimit: limit })}
          />
          <Assignment vehicles={vehicles} onChange={(keys) => setRules({ vehicles: keys })} />
        </div>
        <footer class="section stack">
          <ErrorNote error={error} />
          <div class="row">
            <button class="primary grow" disabled={busy || !draft.parts.length} aria-busy={busy}>
              Save fence
            </button>
            {savedName && (
              <button type="button" onClick={() => setRemoving(true)}>
                <Icon name="remove" /> Remove
              </button>
            )}
          </div>
        </footer>
      </form>
      {removing && savedName && (
        <Dialog
          title={`Remove ${savedName}?`}
          confirm="Remove fence"
          destructive
          action={() => removeFence(savedName).then(onDone)}
          onClose={() => setRemoving(false)}
        >
          <p>The visits of the vehicles that are inside it end. Its past alerts stay.</p>
        </Dialog>
      )}
    </>
  );
}
