import { setTimeout as sleep } from 'node:timers/promises';
import { STOP_SIGNALS } from '../../base/signals.ts';
import type { RunningJob } from '../../sandbox/job-types.ts';

/** How long a command may take over Ctrl-C, unless that comes again. */
const PATIENCE_MS = 10_000;
/** Time for an order to leave this process. */
const SENDING_MS = 50;

/** The command gets these as they are, and decides for itself. */
const PASSED_SIGNALS = ['SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;

/** The signals to a process that runs a command in the foreground. */
export class Interrupts {
  /** The first signal that is to end the command. */
  signal: NodeJS.Signals | undefined;
  /** Resolves when the command has had its chance, and is to be killed. */
  readonly givenUp: Promise<NodeJS.Signals>;
  running: RunningJob | undefined;
  #isToSuspend = false;
  #listener: (signal: NodeJS.Signals) => void = () => {};

  /** A command on a terminal of its own gets its signals from that, by keys. */
  constructor(hasTerminal: boolean) {
    this.givenUp = new Promise((giveUp) => {
      this.#listener = (signal) => {
        const isPassedOn = !this.signal && signal === 'SIGINT' && this.running?.send({ signal });
        this.signal ??= signal;
        if (isPassedOn) void sleep(PATIENCE_MS).then(() => giveUp(signal));
        else giveUp(signal);
      };
    });
    for (const signal of STOP_SIGNALS) process.on(signal, this.#listener);
    if (hasTerminal) return;
    for (const signal of PASSED_SIGNALS) {
      process.on(signal, () => this.running?.send({ signal }) || this.#listener(signal));
    }
    process.once('SIGTSTP', () => this.#suspend());
    process.on('SIGCONT', () => {
      this.#isToSuspend = false;
    });
  }

  /** A shell ends its loop only if we die of Ctrl-C, and a script only if it got that too. `pid` 0 is our whole group. */
  async dieOfCtrlC(pid: number): Promise<void> {
    process.off('SIGINT', this.#listener);
    process.kill(pid, 'SIGINT');
    await sleep(1000);
  }

  /** Ctrl-Z. With no listener the signal stops this process, and the call that sends it returns at `fg`. */
  async #suspend(): Promise<void> {
    this.#isToSuspend = true;
    if (this.running?.send({ signal: 'SIGTSTP' })) await sleep(SENDING_MS);
    if (this.#isToSuspend) process.kill(process.pid, 'SIGTSTP');
    this.running?.send({ signal: 'SIGCONT' });
    process.once('SIGTSTP', () => this.#suspend());
  }
}
