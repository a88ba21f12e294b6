import { capitalise } from "../format";
import { NumberField } from "../ui/fields";
import { Icon, IconButton } from "../ui/icon";
import { type Draft, withoutPart, withPart } from "./draft";
import { describeShape } from "./shapes";

const SIZES = { Point: "radius", LineString: "width", Polygon: null, MultiPolygon: null } as const;

export function PartList({ draft, onChange }: { draft: Draft; onChange: (draft: Draft) => void }) {
  const active = typeof draft.active === "number" ? draft.parts[draft.active] : undefined;
  const size = active && SIZES[active.geometry.type];
  return (
    <div class="field" role="group" aria-label="Shape">
      <span>Shape</span>
      {draft.parts.map((part, index) => {
        const { icon, text } = describeShape(part);
        return (
          <div key={index} class="row">
            <button
              type="button"
              class="grow part"
              aria-pressed={part === active}
              onClick={() => onChange({ ...draft, active: index })}
            >
              <Icon name={icon} /> {text}
            </button>
            <IconButton icon="close" label="Remove this shape" onClick={() => onChange(withoutPart(draft, index))} />
          </div>
        );
      })}
      <div class="row">
        {(["polygon", "circle"] as const).map((tool) => (
          <button
            key={tool}
            type="button"
            class="grow"
            aria-pressed={draft.active === tool}
            onClick={() => onChange({ ...draft, active: tool })}
          >
            <Icon name={tool} /> {draft.parts.length ? "Add" : "Draw"} a {tool}
          </button>
        ))}
      </div>
      {size && (
        <NumberField
          label={`${capitalise(size)} (m)`}
          required
          value={active.properties[size]}
          onChange={(metres) =>
            onChange(withPart(draft, { ...active, properties: { ...active.properties, [size]: metres } }))
          }
        />
      )}
    </div>
  );
}
