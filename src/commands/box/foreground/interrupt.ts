import { sleep } from '../../../base/time.ts';
import type { RunningJob } from '../../../sandbox/job.ts';

/** How long a command may take over Ctrl-C, unless that comes again. */
const PATIENCE_MS = 10_000;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** The signals to a process that runs a command in the foreground. */
export class Interrupts {
  /** The first signal. */
  signal: NodeJS.Signals | undefined;
  /** Resolves when the command has had its chance, and is to be killed. */
  readonly givenUp: Promise<NodeJS.Signals>;
  running: RunningJob | undefined;
  #listener: (signal: NodeJS.Signals) => void = () => {};

  constructor() {
    this.givenUp = new Promise((giveUp) => {
      this.#listener = (signal) => {
        const isPassedOn = !this.signal && signal === 'SIGINT' && this.running?.send({ signal });
        this.signal ??= signal;
        if (isPassedOn) void sleep(PATIENCE_MS).then(() => giveUp(signal));
        else giveUp(signal);
      };
    });
    for (const signal of SIGNALS) process.on(signal, this.#listener);
  }

  /** A shell ends its loop only if we die of Ctrl-C, and a script only if it got that too. `pid` 0 is our whole group. */
  async dieOfCtrlC(pid: number): Promise<void> {
    process.off('SIGINT', this.#listener);
    process.kill(pid, 'SIGINT');
    await sleep(1000);
  }
}
