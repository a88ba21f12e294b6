import { useEffect, useErrorBoundary } from "preact/hooks";
import { AlertsPage } from "./alerts/alerts-page";
import { get } from "./api/client";
import { stream } from "./api/stream";
import type { Config } from "./api/types";
import { ConfigContext } from "./config";
import { FencesPage } from "./fences/fences-page";
import { fleet } from "./fleet/fleet";
import { VehiclesPage } from "./fleet/vehicles-page";
import { useResource } from "./hooks/use-resource";
import { LivePage } from "./live/live-page";
import { PipelinePage } from "./pipeline/pipeline-page";
import { type Route, useRoute } from "./router";
import { SensorsPage } from "./sensors/sensors-page";
import { TopBar } from "./top-bar";
import { Empty, Failure, Loaded } from "./ui/states";
import { VehiclePage } from "./vehicle/vehicle-page";

const loadConfig = (signal: AbortSignal) => get<Config>("config", {}, signal);

export function App() {
  const config = useResource(loadConfig);
  return <Loaded resource={config}>{(loaded) => <Shell config={loaded} />}</Loaded>;
}

function Shell({ config }: { config: Config }) {
  const route = useRoute();
  useEffect(() => {
    fleet.follow();
    stream.start();
  }, []);
  return (
    <ConfigContext.Provider value={config}>
      <TopBar section={route.section} />
      <main>
        <Page key={route.section} route={route} />
      </main>
    </ConfigContext.Provider>
  );
}

function Page({ route: { section, item, query } }: { route: Route }) {
  const [crash, retry] = useErrorBoundary() as [Error | undefined, () => void];
  if (crash) return <Failure error={crash} retry={retry} />;
  switch (section) {
    case "":
      return <LivePage />;
    case "vehicles":
      return item ? <VehiclePage key={item} vehicleKey={item} at={query.get("at")} /> : <VehiclesPage />;
    case "alerts":
      return <AlertsPage type={query.get("type") ?? ""} />;
    case "fences":
      return <FencesPage name={item} creating={query.has("new")} vehicleKey={query.get("vehicle")} />;
    case "sensors":
      return <SensorsPage stageName={item} onlyKey={query.get("key") ?? ""} />;
    case "pipeline":
      return <PipelinePage />;
    default:
      return <Empty title="There is no such page" />;
  }
}
