export class Channel<Message = void> {
  readonly #listeners = new Set<(message: Message) => void>();

  /** Returns the function that ends the subscription. */
  subscribe(listener: (message: Message) => void) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  publish(message: Message) {
    for (const listener of this.#listeners) listener(message);
  }
}
