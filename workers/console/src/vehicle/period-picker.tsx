import { useState } from "preact/hooks";
import { DAY, HOUR, MINUTE, toRfc3339 } from "../format";
import { Field, Segments } from "../ui/fields";
import { type Period, periodUpTo } from "./period";

const SPANS = [
  [HOUR, "1 h"],
  [6 * HOUR, "6 h"],
  [DAY, "24 h"],
  [7 * DAY, "7 d"],
  [undefined, "Custom"],
] as const;

const toLocalInput = (time: number) => toRfc3339(time - new Date(time).getTimezoneOffset() * MINUTE).slice(0, 16);

interface Props {
  period: Period;
  latestFix: () => number;
  onChange: (period: Period) => void;
}

export function PeriodPicker({ period, latestFix, onChange }: Props) {
  const choose = (span?: number) => onChange(span ? periodUpTo(latestFix(), span) : { ...period, span });
  return (
    <>
      <Segments label="Period up to the latest fix" value={period.span} options={SPANS} onChange={choose} />
      {!period.span && <CustomPeriod period={period} onChange={onChange} />}
    </>
  );
}

function CustomPeriod({ period, onChange }: Omit<Props, "latestFix">) {
  const [from, setFrom] = useState(toLocalInput(period.from));
  const [to, setTo] = useState(toLocalInput(period.to + MINUTE - 1));
  const apply = (event: Event) => {
    event.preventDefault();
    onChange({ from: Date.parse(from), to: Date.parse(to) });
  };
  return (
    <form class="custom-period" onSubmit={apply}>
      <Field label="From">
        <input type="datetime-local" required value={from} onInput={(event) => setFrom(event.currentTarget.value)} />
      </Field>
      <Field label="To">
        <input
          type="datetime-local"
          required
          min={from}
          value={to}
          onInput={(event) => setTo(event.currentTarget.value)}
        />
      </Field>
      <button>Show</button>
    </form>
  );
}
