import type { Feature, LineString, MultiPolygon, Point, Polygon } from "geojson";

export interface Config {
  name: string;
  version: string;
  role: "admin" | "read";
  mapStyle: string | null;
  terminals: boolean;
}

export interface Page<Item> {
  items: Item[];
  next: string | null;
}

export interface Place {
  lat: number;
  lon: number;
}

export interface Fix extends Place {
  time: string;
  speed: number | null;
}

export interface Vehicle {
  key: string;
  plate: string | null;
  fix: Fix | null;
}

export interface VehicleDetail extends Vehicle {
  from: "live" | "history";
  stages: Record<string, unknown>;
}

export interface Enrolment {
  key: string;
  plate?: string;
}

export type Command = { type: "text"; text: string; speak: boolean } | { type: "locate" };

/** A terminal's answer to `locate`. With no fix it still sends a place, which is stale or 0, 0. */
export interface TerminalRecord extends Partial<Place> {
  time: string | null;
  valid: boolean;
}

export interface Stop extends Place {
  time: string;
  duration: number;
}

export interface Track {
  distance: number;
  drivingTime: number;
  stops: Stop[];
  fixes: Fix[];
}

export interface Trip extends Place {
  id: string;
  start: string;
  end: string;
  distance: number;
  duration: number;
  peak: number | null;
}

export interface Alert extends Partial<Place> {
  id: string;
  type: string;
  stage: string;
  time: string;
  key?: string;
  fence?: string;
  reason?: string;
  limit?: number;
  peak?: number;
  duration?: number;
  distance?: number;
  driven?: number;
  from?: number;
  to?: number;
  alarm?: string;
  band?: string;
  side?: "high" | "low";
  value?: number;
  since?: string;
}

export interface ResultRow {
  time: string;
  key?: string;
  row: Record<string, unknown>;
}

export interface FenceProperties {
  name: string;
  speedLimit?: number;
  radius?: number;
  width?: number;
  vehicles?: string[];
}

export type FencePart = Feature<Polygon | MultiPolygon | Point | LineString, FenceProperties>;

export interface FenceCollection {
  features: FencePart[];
  next?: string | null;
}

export type PositionReport = [key: string, time: number, lat: number, lon: number, speed: number | null];

export interface Stage {
  name: string;
  kind: string;
  inputs: string[];
  sql: string | null;
  events: number;
}

export interface Pipeline {
  sources: { name: string; format: string }[];
  stages: Stage[];
  sinks: { name: string; kind: string }[];
  workers: number;
  records: number;
  lag: number;
  residentKeys: number;
  inactiveKeys: number;
  residentBytes: number;
  expirySeconds: number | null;
  hitRate: number | null;
  targetHitRate: number | null;
  curve: { windowSeconds: number; hitRate: number }[];
}
