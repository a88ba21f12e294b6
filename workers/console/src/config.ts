import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Config } from "./api/types";

export const ConfigContext = createContext<Config | null>(null);

export const useConfig = () => useContext(ConfigContext)!;

export const useCanEdit = () => useConfig().role === "admin";
