import { constants } from 'node:os';

const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'] as const;

export function signalExitCode(name: NodeJS.Signals): number {
  return 128 + constants.signals[name];
}

/** A signal to this process calls `stop` once, in place of ending it. Returns the way to undo that. */
export function onStopSignal(stop: (signal: NodeJS.Signals) => void): () => void {
  let isFirst = true;
  const listener = (signal: NodeJS.Signals) => {
    if (isFirst) stop(signal);
    isFirst = false;
  };
  for (const signal of STOP_SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of STOP_SIGNALS) process.off(signal, listener);
  };
}
