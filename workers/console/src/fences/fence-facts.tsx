import { useFleet } from "../fleet/use-fleet";
import { formatSpeed } from "../format";
import { type Draft, rulesOf } from "./draft";
import { describeShape } from "./shapes";

/** What stands in for the form for those who may only read. */
export function FenceFacts({ draft }: { draft: Draft }) {
  const { nameOf } = useFleet();
  const { speedLimit, vehicles } = rulesOf(draft);
  return (
    <div class="scroll">
      <dl class="facts section">
        <dt>Shape</dt>
        <dd>
          {draft.parts.map((part, index) => (
            <div key={index}>{describeShape(part).text}</div>
          ))}
        </dd>
        <dt>Speed limit</dt>
        <dd>{speedLimit === undefined ? "None of its own" : formatSpeed(speedLimit)}</dd>
        <dt>Applies to</dt>
        <dd>{vehicles ? vehicles.map(nameOf).join(", ") || "No vehicle" : "All vehicles"}</dd>
      </dl>
    </div>
  );
}
