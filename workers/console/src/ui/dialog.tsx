import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../hooks/use-action";
import { ErrorNote } from "./states";

interface Props {
  title: string;
  confirm: string;
  destructive?: boolean;
  disabled?: boolean;
  /** The dialog closes when this succeeds, and shows the error when it fails. */
  action: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, confirm, destructive, disabled, action, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const { run, busy, error } = useAction();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  const submit = (event: Event) => {
    event.preventDefault();
    run(() => action().then(close));
  };
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        <ErrorNote error={error} />
        <div class="row end">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class={destructive ? "destructive" : "primary"} disabled={busy || disabled} aria-busy={busy}>
            {confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}
