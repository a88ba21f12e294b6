import { Channel } from "../channel";
import { SECOND } from "../format";
import { apiUrl } from "./client";
import type { Alert, PositionReport } from "./types";

const RETRY_DELAY = 3 * SECOND;

/** The one event stream that all pages share. */
class LiveStream {
  readonly positions = new Channel<PositionReport[]>();
  readonly alerts = new Channel<Alert[]>();
  /** Something may have been missed, so what was loaded before is to be loaded again. */
  readonly gaps = new Channel();
  readonly stateChanges = new Channel();
  state: "connecting" | "open" | "lost" = "connecting";
  #source?: EventSource;
  #retry?: number;

  start() {
    // A browser has six connections to a host, and hidden tabs would hold them all.
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) this.#disconnect();
      else this.#connect(true);
    });
    if (!document.hidden) this.#connect(false);
  }

  #connect(afterGap: boolean) {
    this.#disconnect();
    const source = (this.#source = new EventSource(apiUrl("stream")));
    const relay = <Message>(name: string, channel: Channel<Message>) =>
      source.addEventListener(name, ({ data }) => channel.publish(JSON.parse(data as string) as Message));
    relay("positions", this.positions);
    relay("alerts", this.alerts);
    source.addEventListener("gap", () => this.gaps.publish());
    source.onopen = () => {
      this.#enter("open");
      if (afterGap) this.gaps.publish();
    };
    // EventSource gives up for good on an error status, such as a proxy's during a restart.
    source.onerror = () => {
      this.#disconnect();
      this.#enter("lost");
      this.#retry = setTimeout(() => this.#connect(true), RETRY_DELAY);
    };
  }

  #disconnect() {
    clearTimeout(this.#retry);
    this.#source?.close();
  }

  #enter(state: LiveStream["state"]) {
    this.state = state;
    this.stateChanges.publish();
  }
}

export const stream = new LiveStream();
