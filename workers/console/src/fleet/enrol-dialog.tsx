import { useMemo, useState } from "preact/hooks";
import { send } from "../api/client";
import type { Enrolment } from "../api/types";
import { plural } from "../format";
import { Dialog } from "../ui/dialog";
import { Field } from "../ui/fields";
import { ErrorNote } from "../ui/states";

/** Also takes what a spreadsheet puts on the clipboard. */
const LINE = /^\s*(\d+)\s*(?:[,;\t，](.*))?$/;

function parseEnrolments(text: string): { enrolments: Enrolment[]; error?: Error } {
  const enrolments: Enrolment[] = [];
  for (const [index, line] of text.split("\n").entries()) {
    if (!line.trim()) continue;
    const [, key, plate] = LINE.exec(line) ?? [];
    if (!key) return { enrolments: [], error: new Error(`Line ${index + 1} is not a number with an optional plate.`) };
    enrolments.push({ key, plate: plate?.trim() || undefined });
  }
  return { enrolments };
}

export function EnrolDialog({ onEnrolled, onClose }: { onEnrolled: (count: number) => void; onClose: () => void }) {
  const [text, setText] = useState("");
  const { enrolments, error } = useMemo(() => parseEnrolments(text), [text]);
  const enrol = async () => onEnrolled((await send<{ enrolled: number }>("POST", "vehicles", enrolments)).enrolled);
  return (
    <Dialog
      title="Enrol terminals"
      confirm={enrolments.length ? `Enrol ${plural(enrolments.length, "terminal")}` : "Enrol"}
      disabled={!enrolments.length}
      action={enrol}
      onClose={onClose}
    >
      <Field label="One terminal a line, as number,plate">
        <textarea
          rows={9}
          spellcheck={false}
          placeholder={"13800138000,EB 1001\n13800138001,EB 1002"}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
      </Field>
      <p class="muted">The plate is optional. For a terminal that is already known, it replaces the old one.</p>
      <ErrorNote error={error} />
    </Dialog>
  );
}
