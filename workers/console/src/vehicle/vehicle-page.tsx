import { Fragment } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { isNotFound, vehiclePath } from "../api/client";
import type { Track, VehicleDetail } from "../api/types";
import { useCanEdit } from "../config";
import { FenceLayer } from "../fences/fence-layer";
import { useFences } from "../fences/use-fences";
import { fleet } from "../fleet/fleet";
import { LatestFix } from "../fleet/latest-fix";
import { capitalise, formatCount, formatDistance, formatDuration, formatValue, SECOND } from "../format";
import { useGet } from "../hooks/use-get";
import { boundsOf } from "../map/geometry";
import { MapView } from "../map/map-view";
import { VehicleLayer } from "../map/vehicle-layer";
import { link } from "../router";
import { Stat } from "../ui/stat";
import { Empty, Loaded } from "../ui/states";
import { Actions } from "./actions";
import { ExportLinks } from "./export-links";
import { History } from "./history";
import { openingPeriod, periodQuery } from "./period";
import { PeriodPicker } from "./period-picker";
import { Replay } from "./replay";
import { ReplayBar } from "./replay-bar";
import { TrackLayer } from "./track-layer";

export function VehiclePage({ vehicleKey, at }: { vehicleKey: string; at: string | null }) {
  const detail = useGet<VehicleDetail>(vehiclePath(vehicleKey), {}, 5 * SECOND);
  if (isNotFound(detail.error)) {
    return (
      <Empty icon="truck" title={`There is no vehicle ${vehicleKey}`}>
        It may have been removed. <a href={link("vehicles")}>See all vehicles</a>
      </Empty>
    );
  }
  return (
    <Loaded resource={detail}>
      {(vehicle) => <KnownVehicle vehicle={vehicle} moment={Date.parse(at ?? "") || null} onChange={detail.reload} />}
    </Loaded>
  );
}

interface Props {
  vehicle: VehicleDetail;
  /** Where the replay is to stand. */
  moment: number | null;
  onChange: () => void;
}

function KnownVehicle({ vehicle, moment, onChange }: Props) {
  const { key, plate, fix } = vehicle;
  const canEdit = useCanEdit();
  useLayoutEffect(() => fleet.learn([vehicle]), [vehicle]);

  const latestFix = () => (fix ? Date.parse(fix.time) : Date.now());
  const [period, setPeriod] = useState(() => openingPeriod(latestFix(), moment));
  const [momentSeen, setMomentSeen] = useState(moment);
  if (moment !== momentSeen) {
    setMomentSeen(moment);
    // An event that arrived after the track was loaded lies past its end.
    if (moment && (moment < period.from || moment >= period.to)) setPeriod(openingPeriod(latestFix(), moment));
  }
  const track = useGet<Track>(`${vehiclePath(key)}/track`, periodQuery(period));
  const fences = useFences(key);
  const fixes = track.data?.fixes;
  const replay = useMemo(() => (fixes?.length ? new Replay(fixes) : undefined), [fixes]);
  useLayoutEffect(() => () => replay?.pause(), [replay]);
  useLayoutEffect(() => {
    if (moment) replay?.seek(moment);
  }, [replay, moment]);

  return (
    <div class="workspace vehicle">
      <aside class="panel" aria-label="Vehicle">
        <header class="panel-header">
          <h1 class="grow clip">{plate || key}</h1>
          {plate && <span class="muted clip">{key}</span>}
        </header>
        <div class="scroll">
          <div class="section stack">
            <LatestFix vehicleKey={key}>
              <StageFacts stages={vehicle.stages} />
            </LatestFix>
            {canEdit && <Actions vehicle={vehicle} onChange={onChange} />}
          </div>
          <div class="section stack">
            <PeriodPicker period={period} latestFix={latestFix} onChange={setPeriod} />
            {track.data && <TrackSummary track={track.data} />}
            {replay && <ExportLinks vehicleKey={key} period={period} />}
          </div>
          <History vehicleKey={key} period={period} track={track} onSeek={(time) => replay?.seek(Date.parse(time))} />
        </div>
      </aside>
      <div class="track-view">
        <MapView subject={track.data ?? track.error} bounds={() => boundsOf(replay?.fixes ?? (fix ? [fix] : []))}>
          <FenceLayer parts={fences.data?.features} />
          <TrackLayer replay={replay} stops={track.data?.stops} />
          <VehicleLayer only={key} />
        </MapView>
        {replay ? (
          <ReplayBar replay={replay} />
        ) : (
          <div class="replay">
            <Loaded resource={track}>{() => <Empty icon="route" title="No fixes in this period" />}</Loaded>
          </div>
        )}
      </div>
    </div>
  );
}

const StageFacts = ({ stages }: Pick<VehicleDetail, "stages">) => (
  <>
    {Object.entries(stages).map(([stage, state]) => {
      const text = formatValue(state);
      return (
        text && (
          <Fragment key={stage}>
            <dt class="clip">{capitalise(stage)}</dt>
            <dd>{capitalise(text)}</dd>
          </Fragment>
        )
      );
    })}
  </>
);

const TrackSummary = ({ track }: { track: Track }) => (
  <div class="summary">
    <Stat label="Distance" value={formatDistance(track.distance)} />
    <Stat label="Driving time" value={formatDuration(track.drivingTime)} />
    <Stat label="Stops" value={formatCount(track.stops.length)} />
  </div>
);
