const rootStyle = getComputedStyle(document.documentElement);
const variable = (name: string) => rootStyle.getPropertyValue(`--${name}`).trim();
const colour = (name: string) => variable(name) as `#${string}`;

/** The style sheet's colours, for what is drawn on a canvas. */
export const palette = {
  ground: colour("ground"),
  line: colour("line"),
  text: colour("text"),
  muted: colour("muted"),
  faint: colour("faint"),
  accent: colour("accent"),
  danger: colour("danger"),
  fence: colour("fence"),
  track: colour("track"),
  moving: colour("moving"),
  standing: colour("standing"),
  silent: colour("silent"),
};

export const SERIES_COLOURS = ["#3fd0b9", "#62a8ff", "#f2b24c", "#c592ff", "#ff8189", "#a6d960", "#f594d3", "#c3cedb"];

export const CANVAS_FONT = `11px ${variable("font")}`;
