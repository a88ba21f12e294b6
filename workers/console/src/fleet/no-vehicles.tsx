import { Empty } from "../ui/states";

export const NoVehicles = ({ search }: { search: string }) =>
  search ? (
    <Empty icon="search" title="No vehicle matches">
      No id or plate contains “{search}”.
    </Empty>
  ) : (
    <Empty icon="truck" title="No vehicles yet">
      They appear when they are enrolled or first report.
    </Empty>
  );
