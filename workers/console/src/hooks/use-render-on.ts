import { useLayoutEffect, useState } from "preact/hooks";
import type { Channel } from "../channel";

export function useRenderOn(channel: Channel) {
  const [, setCount] = useState(0);
  useLayoutEffect(() => channel.subscribe(() => setCount((count) => count + 1)), [channel]);
}
