import { useMemo } from "preact/hooks";
import type uPlot from "uplot";
import { formatPlace, formatSpeed, formatTime, SECOND } from "../format";
import { useRenderOn } from "../hooks/use-render-on";
import { palette } from "../palette";
import { Chart } from "../ui/chart";
import { fromZero } from "../ui/chart-axes";
import { Select } from "../ui/fields";
import { Icon } from "../ui/icon";
import type { Replay } from "./replay";

const RATES = [1, 10, 60, 300, 1800].map((rate) => [rate, `${rate}×`] as const);
const SPEED_LINE = [{ label: "Speed", colour: palette.track, filled: true }];

function speedSeries(replay: Replay): uPlot.AlignedData {
  const seconds: number[] = [];
  const speeds: (number | null)[] = [];
  replay.fixes.forEach(({ speed }, index) => {
    const second = replay.times[index]! / SECOND;
    seconds.push(second);
    speeds.push(speed);
    if (replay.silenceFollows(index)) {
      seconds.push(second + 1);
      speeds.push(null);
    }
  });
  return [seconds, speeds];
}

export function ReplayBar({ replay }: { replay: Replay }) {
  useRenderOn(replay.changes);
  const speeds = useMemo(() => speedSeries(replay), [replay]);
  const position = replay.position();
  return (
    <section class="replay" aria-label="Replay">
      <div class="row wrap">
        <button class="primary play" onClick={() => (replay.playing ? replay.pause() : replay.play())}>
          <Icon name={replay.playing ? "pause" : "play"} /> {replay.playing ? "Pause" : "Play"}
        </button>
        <Select label="Replay speed" value={replay.rate} options={RATES} onChange={(rate) => replay.setRate(rate)} />
        <strong class="replay-time">{formatTime(replay.time)}</strong>
        <span class="grow">{formatSpeed(position.speed)}</span>
        <span class="muted" role="group" aria-label="Replay position">
          {formatPlace(position)}
        </span>
      </div>
      <input
        type="range"
        aria-label="Replay time"
        aria-valuetext={formatTime(replay.time)}
        min={replay.start}
        max={replay.end}
        step="any"
        value={replay.time}
        onInput={(event) => replay.seek(event.currentTarget.valueAsNumber)}
      />
      <Chart
        label="Speed over time"
        height={128}
        lines={SPEED_LINE}
        data={speeds}
        yRange={fromZero}
        formatY={formatSpeed}
        marker={{ x: replay.time / SECOND }}
        onPick={(second) => replay.seek(second * SECOND)}
      />
    </section>
  );
}
