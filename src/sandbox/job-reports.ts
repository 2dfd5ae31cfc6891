import type { Status } from '../protocol/job.ts';
import type { JobOptions } from './job-types.ts';

/** What a guest launcher has reported of its job. */
export class Reports {
  readonly started: Promise<void>;
  hasStarted = false;
  /** The command's status, where that travels in the channel. */
  code: number | undefined;
  hasDroppedData = false;
  /** The rest. A guest could send them without end, so only the first ten and the latest are kept. */
  readonly troubles: Status[] = [];
  readonly #onListening: JobOptions['onListening'];
  #onStarted = () => {};

  constructor(onListening: JobOptions['onListening']) {
    this.#onListening = onListening;
    this.started = new Promise((resolve) => {
      this.#onStarted = resolve;
    });
  }

  take(status: Status): void {
    if (status.event === 'exited') this.code = status.code;
    else if (status.event === 'unsent') this.hasDroppedData = true;
    else if (status.event === 'listening') this.#onListening?.(status.port);
    else if (status.event !== 'started') this.troubles.splice(10, 1, status);
    else {
      this.hasStarted = true;
      this.#onStarted();
    }
  }
}
