import "maplibre-gl/dist/maplibre-gl.css";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/map.css";
import "./styles/charts.css";
import "./styles/pages.css";
import { render } from "preact";
import { App } from "./app";

render(<App />, document.body);
