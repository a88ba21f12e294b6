export type Query = Record<string, string | number | null | undefined>;

export const LARGEST_PAGE = 10_000;

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export const isNotFound = (error: unknown) => error instanceof ApiError && error.status === 404;

export function withQuery(path: string, query: Query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/** The document's own base may hold a user and password, which `fetch` refuses. */
export const besidePage = (path: string) => new URL(path, location.origin + location.pathname).href;

export const apiUrl = (path: string, query: Query = {}) => besidePage(withQuery(`api/v1/${path}`, query));

export const vehiclePath = (key: string) => `vehicles/${encodeURIComponent(key)}`;

export const fencePath = (name: string) => `fences/${encodeURIComponent(name)}`;

export const get = <Body>(path: string, query: Query = {}, signal?: AbortSignal) =>
  request<Body>(apiUrl(path, query), { signal });

export const send = <Body = void>(method: "POST" | "PUT" | "DELETE", path: string, body?: unknown) =>
  request<Body>(apiUrl(path), { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function request<Body>(url: string, init: RequestInit): Promise<Body> {
  const response = await fetch(url, init).catch(() => {
    throw new ApiError("The server cannot be reached.");
  });
  if (!response.ok) {
    const body = (await response.json().catch(() => null)) as { error?: string } | null;
    throw new ApiError(body?.error ?? `The server answered with status ${response.status}.`, response.status);
  }
  return (response.status === 204 ? undefined : await response.json()) as Body;
}
