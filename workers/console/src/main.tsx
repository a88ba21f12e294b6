import "maplibre-gl/dist/maplibre-gl.css";
import { render } from "preact";

render(<h1>Ebbway</h1>, document.body);
