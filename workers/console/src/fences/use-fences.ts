import { LARGEST_PAGE } from "../api/client";
import type { FenceCollection } from "../api/types";
import { useGet } from "../hooks/use-get";

export const useFences = (vehicle?: string) => useGet<FenceCollection>("fences", { vehicle, limit: LARGEST_PAGE });
