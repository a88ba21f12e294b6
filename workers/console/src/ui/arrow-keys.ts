/** Lets the up and down keys walk from a search box through the items of its list. */
export function moveFocusByArrows(event: KeyboardEvent) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("[type=search], .item")];
  stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
}
