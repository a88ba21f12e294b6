import type { ComponentChildren } from "preact";
import { capitalise } from "../format";
import type { Pages } from "../hooks/use-pages";
import type { Resource } from "../hooks/use-resource";
import { Icon, type IconName } from "./icon";

export const Loading = () => (
  <div class="state" role="status" aria-label="Loading">
    <i class="spinner" />
  </div>
);

export const Empty = (props: { icon?: IconName; title: string; children?: ComponentChildren }) => (
  <div class="state">
    {props.icon && <Icon name={props.icon} />}
    <strong>{props.title}</strong>
    {props.children && <p>{props.children}</p>}
  </div>
);

export const Failure = ({ error, retry }: { error: Error; retry: () => void }) => (
  <div class="state failure" role="alert">
    <Icon name="warning" />
    <strong>This could not be loaded</strong>
    <p>{capitalise(error.message)}</p>
    <button type="button" onClick={retry}>
      Try again
    </button>
  </div>
);

export const ErrorNote = ({ error }: { error?: Error }) =>
  error ? (
    <p class="error-note" role="alert">
      {capitalise(error.message)}
    </p>
  ) : null;

export function Loaded<Data>(props: { resource: Resource<Data>; children: (data: Data) => ComponentChildren }) {
  const { data, error, reload } = props.resource;
  if (data === undefined) return error ? <Failure error={error} retry={reload} /> : <Loading />;
  return (
    <>
      <ErrorNote error={error} />
      {props.children(data)}
    </>
  );
}

export const More = ({ more, label }: { more: Pages<unknown>["more"]; label: string }) =>
  more ? (
    <div class="more">
      <ErrorNote error={more.error} />
      <button type="button" disabled={more.busy} onClick={more.load}>
        {label}
      </button>
    </div>
  ) : null;
