import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./icon";

export const Field = ({ label, children }: { label: string; children: ComponentChildren }) => (
  <label class="field">
    <span>{label}</span>
    {children}
  </label>
);

interface Input<Value> {
  label: string;
  value: Value;
  onChange: (value: Value) => void;
}

export const SearchBox = ({ label, value, onChange }: Input<string>) => (
  <div class="search-box">
    <Icon name="search" />
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      autocomplete="off"
      spellcheck={false}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  </div>
);

export const Checkbox = ({ label, value, onChange }: Input<boolean>) => (
  <label class="row">
    <input type="checkbox" checked={value} onChange={(event) => onChange(event.currentTarget.checked)} />
    {label}
  </label>
);

type Choice<Value> = Input<Value> & { options: readonly (readonly [value: Value, text: string])[] };

export const Select = <Value,>({ label, value, options, onChange }: Choice<Value>) => (
  <select
    aria-label={label}
    value={options.findIndex(([option]) => option === value)}
    onChange={(event) => onChange(options[event.currentTarget.selectedIndex]![0])}
  >
    {options.map(([, text], index) => (
      <option key={index} value={index}>
        {text}
      </option>
    ))}
  </select>
);

export const Segments = <Value,>({ label, value, options, onChange }: Choice<Value>) => (
  <div class="segments" role="group" aria-label={label}>
    {options.map(([option, text], index) => (
      <button key={index} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
        {text}
      </button>
    ))}
  </div>
);

type NumberInput = Input<number | undefined> & { placeholder?: string; required?: boolean };

export function NumberField({ label, value, onChange, ...attributes }: NumberInput) {
  // What was typed stays while it means the same number, or "1.0" could never become "1.05".
  const [typed, setTyped] = useState("");
  const parse = (text: string) => (text ? Number(text) : undefined);
  return (
    <Field label={label}>
      <input
        {...attributes}
        type="number"
        min={1}
        step="any"
        value={parse(typed) === value ? typed : (value ?? "")}
        onInput={({ currentTarget }) => {
          setTyped(currentTarget.value);
          onChange(parse(currentTarget.value));
        }}
      />
    </Field>
  );
}
