import { useEffect } from "preact/hooks";
import { stream } from "./api/stream";
import { useConfig } from "./config";
import { useRenderOn } from "./hooks/use-render-on";
import { link } from "./router";
import { Icon, type IconName } from "./ui/icon";

const SECTIONS: [path: string, title: string, icon: IconName][] = [
  ["", "Live map", "map"],
  ["vehicles", "Vehicles", "truck"],
  ["alerts", "Alerts", "bell"],
  ["fences", "Fences", "polygon"],
  ["sensors", "Sensors", "pulse"],
  ["pipeline", "Pipeline", "flow"],
];

const CONNECTION_LABELS = { connecting: "Connecting", open: "Live", lost: "Reconnecting" };

export function TopBar({ section }: { section: string }) {
  const { name, version, role } = useConfig();
  useRenderOn(stream.stateChanges);
  useEffect(() => {
    document.title = `${SECTIONS.find(([path]) => path === section)?.[1] ?? "Not found"} · ${name} · Ebbway`;
  }, [section, name]);
  return (
    <header class="top-bar">
      <a class="brand" href={link("")} title={`Ebbway ${version}`}>
        <img src="icon.svg" alt="" width={24} height={24} />
        <strong>Ebbway</strong>
        <span class="muted clip">{name}</span>
      </a>
      <nav aria-label="Sections">
        {SECTIONS.map(([path, title, icon]) => (
          <a key={path} href={link(path)} aria-label={title} aria-current={path === section ? "page" : undefined}>
            <Icon name={icon} />
            <span>{title}</span>
          </a>
        ))}
      </nav>
      {role === "read" && <span class="tag">Read only</span>}
      <span class="connection" role="status">
        <i class={`dot ${stream.state}`} />
        <span>{CONNECTION_LABELS[stream.state]}</span>
      </span>
    </header>
  );
}
