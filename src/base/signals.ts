import { constants } from 'node:os';

/** Node forgets which signals its caller ignored, so bin/agor-sandbox.cjs tells it. */
const isUnderNohup = process.env.AGOR_NOHUP === '1';

export const STOP_SIGNALS: NodeJS.Signals[] = isUnderNohup ? ['SIGTERM', 'SIGINT'] : ['SIGTERM', 'SIGINT', 'SIGHUP'];

/** Unheard, SIGUSR1 would open Node's debugger to every user of the host, and this process may hold keys. */
export function ignoreSignals(): void {
  for (const signal of isUnderNohup ? ['SIGUSR1', 'SIGHUP'] : ['SIGUSR1']) process.on(signal, () => {});
}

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
