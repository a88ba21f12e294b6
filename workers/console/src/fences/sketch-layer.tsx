import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { FencePart } from "../api/types";
import { useLatest } from "../hooks/use-latest";
import { metresPerPixelAtZoomZero } from "../map/geometry";
import { useMap } from "../map/map-view";
import { circlePart, Sketch, type Tool } from "./sketch";

const PLACED_RADIUS_IN_PIXELS = 100;

interface Props {
  /** The tool to draw with, or the part to reshape. */
  subject?: Tool | FencePart;
  onFinish: (part: FencePart) => void;
}

export function SketchLayer({ subject, onFinish }: Props) {
  const { map } = useMap();
  const sketch = useRef<Sketch>(null);
  const finish = useLatest(onFinish);
  const [isEditable, setEditable] = useState(true);

  useLayoutEffect(() => {
    sketch.current = new Sketch(map, (part) => finish.current(part));
    return () => sketch.current?.stop();
  }, [map, finish]);

  useLayoutEffect(() => {
    if (!subject) sketch.current!.clear();
    else if (typeof subject === "string") sketch.current!.begin(subject);
    else setEditable(sketch.current!.edit(subject));
  }, [subject]);

  const placeCircle = () => {
    const centre = map.getCenter();
    const metresPerPixel = metresPerPixelAtZoomZero(centre.lat) / 2 ** map.getZoom();
    onFinish(circlePart(centre.toArray(), PLACED_RADIUS_IN_PIXELS * metresPerPixel));
  };
  if (!subject) return null;
  return (
    <p class="map-hint floating" role="status">
      {hint(subject, isEditable)}
      {subject === "circle" && <button onClick={placeCircle}>Place in the middle</button>}
    </p>
  );
}

function hint(subject: Tool | FencePart, isEditable: boolean) {
  if (subject === "polygon") return "Click each corner, then the first one again.";
  if (subject === "circle") return "Click the centre, then the edge.";
  if (!isEditable) return "This shape is too intricate to edit here. It is kept as it is.";
  if (subject.geometry.type === "Point") return "Drag the circle to move it.";
  return "Drag the shape or its corners. A right click removes a corner.";
}
