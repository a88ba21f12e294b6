import type { CustomLayerInterface, Map as LibreMap } from "maplibre-gl";
import { type Located, type Status, STATUSES, statusOf } from "../fleet/position";
import { palette } from "../palette";
import { Viewport } from "./viewport";

const FLOATS_PER_SPRITE = 4;
const NO_HEADING = 100;

const glslColour = (hex: string) =>
  `vec3(${[1, 3, 5].map((start) => (parseInt(hex.slice(start, start + 2), 16) / 255).toFixed(3)).join()})`;

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec4 sprite; // left, top, heading, status
uniform vec3 view; // width, height, size of a sprite in device pixels
flat out vec3 colour;
flat out vec2 forward;
flat out float pixel;
const vec3 COLOURS[] = vec3[](${STATUSES.map((status) => glslColour(palette[status])).join()});
void main() {
  gl_Position = vec4((sprite.xy / view.xy * 2.0 - 1.0) * vec2(1.0, -1.0), 0.0, 1.0);
  gl_PointSize = view.z;
  pixel = 2.0 / view.z;
  colour = COLOURS[int(sprite.w)];
  forward = sprite.z == ${NO_HEADING}.0 ? vec2(0.0) : vec2(sin(sprite.z), -cos(sprite.z));
}`;

const FRAGMENT_SHADER = `#version 300 es
precision mediump float;
flat in vec3 colour;
flat in vec2 forward;
flat in float pixel;
out vec4 result;
void main() {
  vec2 point = gl_PointCoord * 2.0 - 1.0;
  float along = dot(point, forward);
  float across = abs(point.x * forward.y - point.y * forward.x);
  float arrow = max(0.92 * across + 0.39 * (along - 0.8), -0.4 * across - 0.92 * (along + 0.33));
  float outside = forward == vec2(0.0) ? length(point) - 0.4 : arrow;
  float body = clamp(0.5 - outside / pixel, 0.0, 1.0);
  float withRim = clamp(0.5 - (outside - 0.12) / pixel, 0.0, 1.0);
  result = vec4(mix(${glslColour(palette.ground)}, colour, body), 1.0) * withRim;
}`;

/**
 * Draws vehicles as points in one call. A GeoJSON source would copy and tile all of them anew for each update.
 */
export class VehicleSprites implements CustomLayerInterface {
  readonly id = "vehicles";
  readonly type = "custom";
  /** Those that were in view in the last frame. */
  readonly visible: Located[] = [];
  readonly #vehicles: () => Iterable<Located>;
  readonly #isShown: (status: Status) => boolean;
  #sprites = new Float32Array(1024 * FLOATS_PER_SPRITE);
  #gpu?: { map: LibreMap; program: WebGLProgram; buffer: WebGLBuffer; view: WebGLUniformLocation | null };

  constructor(vehicles: () => Iterable<Located>, isShown: (status: Status) => boolean) {
    this.#vehicles = vehicles;
    this.#isShown = isShown;
  }

  onAdd(map: LibreMap, gl: WebGL2RenderingContext) {
    const program = gl.createProgram();
    for (const [kind, source] of [
      [gl.VERTEX_SHADER, VERTEX_SHADER],
      [gl.FRAGMENT_SHADER, FRAGMENT_SHADER],
    ] as const) {
      const shader = gl.createShader(kind)!;
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
      gl.deleteShader(shader);
    }
    gl.linkProgram(program);
    this.#gpu = { map, program, buffer: gl.createBuffer(), view: gl.getUniformLocation(program, "view") };
  }

  onRemove(_: LibreMap, gl: WebGL2RenderingContext) {
    gl.deleteProgram(this.#gpu!.program);
    gl.deleteBuffer(this.#gpu!.buffer);
  }

  render(gl: WebGL2RenderingContext) {
    const { map, program, buffer, view } = this.#gpu!;
    const viewport = new Viewport(map);
    const count = this.#layOut(viewport);
    const pixelsEach = (viewport.width * viewport.height) / (count + 1);
    // Sprites shrink as they crowd.
    const size = Math.max(7, Math.min(22, 10 * Math.log10(pixelsEach) - 12));
    gl.useProgram(program);
    gl.uniform3f(view, viewport.width, viewport.height, size * map.getPixelRatio());
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.bufferData(gl.ARRAY_BUFFER, this.#sprites.subarray(0, count * FLOATS_PER_SPRITE), gl.STREAM_DRAW);
    gl.enableVertexAttribArray(0);
    gl.vertexAttribPointer(0, FLOATS_PER_SPRITE, gl.FLOAT, false, 0, 0);
    gl.drawArrays(gl.POINTS, 0, count);
  }

  nearest(left: number, top: number, within: number) {
    let found: Located | undefined;
    let least = within ** 2;
    this.visible.forEach((vehicle, index) => {
      const start = index * FLOATS_PER_SPRITE;
      const squared = (this.#sprites[start]! - left) ** 2 + (this.#sprites[start + 1]! - top) ** 2;
      if (squared <= least) [found, least] = [vehicle, squared];
    });
    return found;
  }

  #layOut(viewport: Viewport) {
    const now = Date.now();
    let count = 0;
    for (const vehicle of this.#vehicles()) {
      const left = viewport.left(vehicle.x);
      const top = viewport.top(vehicle.y);
      const status = statusOf(vehicle, now);
      if (!viewport.shows(left, top) || !this.#isShown(status)) continue;
      const start = count * FLOATS_PER_SPRITE;
      if (start === this.#sprites.length) this.#grow();
      this.#sprites[start] = left;
      this.#sprites[start + 1] = top;
      this.#sprites[start + 2] = status === "moving" ? (vehicle.heading ?? NO_HEADING) : NO_HEADING;
      this.#sprites[start + 3] = STATUSES.indexOf(status);
      this.visible[count++] = vehicle;
    }
    return (this.visible.length = count);
  }

  #grow() {
    const larger = new Float32Array(this.#sprites.length * 2);
    larger.set(this.#sprites);
    this.#sprites = larger;
  }
}
