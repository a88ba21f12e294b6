import { useMemo, useState } from "preact/hooks";
import type { FenceCollection, FencePart } from "../api/types";
import { useCanEdit } from "../config";
import { compareNames, formatCount, formatSpeed, plural } from "../format";
import type { Resource } from "../hooks/use-resource";
import { link } from "../router";
import { moveFocusByArrows } from "../ui/arrow-keys";
import { SearchBox } from "../ui/fields";
import { Icon } from "../ui/icon";
import { Empty, Loaded } from "../ui/states";
import { describeShape } from "./shapes";

const MOST_LISTED = 200;

function partsByName(parts: FencePart[]) {
  return [...Map.groupBy(parts, ({ properties }) => properties.name)].sort(([a], [b]) => compareNames(a, b));
}

export function FenceList({ fences }: { fences: Resource<FenceCollection> }) {
  const canEdit = useCanEdit();
  const [search, setSearch] = useState("");
  const all = useMemo(() => partsByName(fences.data?.features ?? []), [fences.data]);
  const found = all.filter(([name]) => name.toLowerCase().includes(search.trim().toLowerCase()));
  return (
    <aside class="panel" aria-label="Fences" onKeyDown={moveFocusByArrows}>
      <header class="panel-header">
        <SearchBox label="Search fences" value={search} onChange={setSearch} />
        {canEdit && (
          <a class="button primary" href={link("fences", null, { new: 1 })}>
            <Icon name="plus" /> New fence
          </a>
        )}
      </header>
      <div class="scroll">
        <Loaded resource={fences}>
          {({ next }) => (
            <>
              {found.slice(0, MOST_LISTED).map(([name, parts]) => (
                <FenceItem key={name} name={name} parts={parts} />
              ))}
              {!found.length && (
                <Empty icon="polygon" title={search ? "No fence matches" : "No fences yet"}>
                  A fence reports when vehicles enter and leave it, and may have its own speed limit.
                </Empty>
              )}
              {found.length > MOST_LISTED && (
                <p class="more muted">Search to find the other {formatCount(found.length - MOST_LISTED)}.</p>
              )}
              {next && <p class="more muted">Only the first {plural(all.length, "fence")} are loaded.</p>}
            </>
          )}
        </Loaded>
      </div>
    </aside>
  );
}

function FenceItem({ name, parts }: { name: string; parts: FencePart[] }) {
  const { icon, text } = describeShape(parts[0]!);
  const { vehicles, speedLimit } = parts[0]!.properties;
  return (
    <a class="item" href={link("fences", name)}>
      <span class="alert-icon fence">
        <Icon name={icon} />
      </span>
      <span class="grow lines">
        <strong class="clip">{name}</strong>
        <small class="muted clip">
          {parts.length > 1 ? plural(parts.length, "part") : text} ·{" "}
          {vehicles ? plural(vehicles.length, "vehicle") : "all vehicles"}
        </small>
      </span>
      {speedLimit !== undefined && <span class="tag">{formatSpeed(speedLimit)}</span>}
    </a>
  );
}
