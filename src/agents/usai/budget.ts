import { MIB } from '../../base/files.ts';
import { CallError } from './call-error.ts';

const BUDGET = 48 * MIB;

/** What all the model calls of one job may hold at once, requests and answers together. */
export class Budget {
  #free = BUDGET;

  /** One call's part. A call that finds no room is refused, since calls that waited for each other would never end. */
  share(): Share {
    let taken = 0;
    return {
      take: (bytes) => {
        if (bytes > this.#free) {
          throw new CallError(429, `this sandbox's model calls hold ${BUDGET / MIB} MiB together, which is the limit.`);
        }
        this.#free -= bytes;
        taken += bytes;
      },
      release: () => {
        this.#free += taken;
        taken = 0;
      },
    };
  }
}

export interface Share {
  take(bytes: number): void;
  release(): void;
}
