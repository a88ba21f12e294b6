import { useState } from "preact/hooks";
import { apiUrl, vehiclePath } from "../api/client";
import { Select } from "../ui/fields";
import { Icon } from "../ui/icon";
import { type Period, periodQuery } from "./period";

const FORMATS = { geojson: "GeoJSON", csv: "CSV" };
const DATUMS = Object.entries({ wgs84: "WGS-84", gcj02: "GCJ-02", bd09: "BD-09" });

export function ExportLinks({ vehicleKey, period }: { vehicleKey: string; period: Period }) {
  const [datum, setDatum] = useState("wgs84");
  return (
    <div class="row spread" role="group" aria-label="Export">
      {Object.entries(FORMATS).map(([format, title]) => (
        <a
          key={format}
          class="button"
          download={`${vehicleKey}.${format}`}
          href={apiUrl(`${vehiclePath(vehicleKey)}/track`, { ...periodQuery(period), format, datum })}
        >
          <Icon name="download" /> {title}
        </a>
      ))}
      <Select label="Datum of the export" value={datum} options={DATUMS} onChange={setDatum} />
    </div>
  );
}
