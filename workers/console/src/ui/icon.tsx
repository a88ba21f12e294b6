const PATHS = {
  map: "M2 4l4-1.5L10 4l4-1.5V12l-4 1.5L6 12l-4 1.5zM6 2.5V12M10 4v9.5",
  truck:
    "M3 11.5H1.5v-8h8v8H6M9.5 6h3l2 2.5v3H13M3 12a1.5 1.5 0 103 0 1.5 1.5 0 10-3 0M10 12a1.5 1.5 0 103 0 1.5 1.5 0 10-3 0",
  bell: "M2.5 11.5h11L12 9V6a4 4 0 00-8 0v3zM6.5 14h3",
  polygon: "M3 5l6-3 5 4.5-2.5 7H2.5z",
  circle: "M2 8a6 6 0 1012 0A6 6 0 102 8M8 8h.01",
  route: "M2 13l4-7 4 4 4-7",
  pulse: "M1.5 8h3l2-5 3 10 2-5h3",
  flow: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  search: "M2.5 7a4.5 4.5 0 109 0 4.5 4.5 0 10-9 0M10.5 10.5L14 14",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  back: "M10 3L5 8l5 5",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  play: "M4.5 2.5v11l9-5.5z",
  pause: "M5.5 3v10M10.5 3v10",
  download: "M8 2v8M4.5 7L8 10.5 11.5 7M2.5 13.5h11",
  message: "M2 3h12v8H7l-3 3v-3H2z",
  locate: "M3.5 8a4.5 4.5 0 109 0 4.5 4.5 0 10-9 0M8 1v4M8 11v4M1 8h4M11 8h4",
  edit: "M2.5 13.5l.5-3 8-8L13.5 5l-8 8z",
  remove: "M2.5 4.5h11M6 4.5V2.5h4v2M4 4.5l.5 9h7l.5-9",
  gauge: "M3.5 13a6.2 6.2 0 119 0M8 9l3-3.5",
  clock: "M2 8a6 6 0 1012 0A6 6 0 102 8M8 4.5V8l2.5 1.5",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);

export const IconButton = ({ icon, label, onClick }: { icon: IconName; label: string; onClick: () => void }) => (
  <button type="button" class="icon-button" aria-label={label} title={label} onClick={onClick}>
    <Icon name={icon} />
  </button>
);
