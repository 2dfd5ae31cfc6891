import type { ChildProcess } from 'node:child_process';
import { constants } from 'node:os';
import { type Children, send } from './children.ts';

/** Shorter than the two seconds that the host waits. */
export const STOP_GRACE_MS = 1700;

/** Passes this process's signals on to the command. What a terminal would send goes to its whole group. */
export function passSignals(command: ChildProcess, children: Children, exit: (code: number) => void): void {
  const toGroup = (signal: NodeJS.Signals) => command.pid && send(-command.pid, signal);
  for (const signal of ['SIGINT', 'SIGQUIT'] as const) {
    process.on(signal, async () => {
      await children.rememberTree();
      toGroup(signal);
    });
  }
  // The kernel drops a SIGTSTP for a group that has no shell to return to.
  process.on('SIGTSTP', () => toGroup('SIGSTOP'));
  process.on('SIGCONT', toGroup);
  for (const signal of ['SIGUSR1', 'SIGUSR2'] as const) process.on(signal, () => command.kill(signal));
  let isStopping = false;
  for (const signal of ['SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, async () => {
      // The host sends it by the channel and again by --kill, and many programs take a second one as a reason to hurry.
      if (isStopping) return;
      isStopping = true;
      await children.rememberTree();
      command.kill(signal);
      setTimeout(() => exit(128 + constants.signals[signal]), STOP_GRACE_MS);
    });
  }
}
