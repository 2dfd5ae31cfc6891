import { openSync } from 'node:fs';
import { dirname } from 'node:path';
import { makePrivateDir } from './files.ts';
import { warn, writeAll } from './output.ts';
import { Redactor } from './redact.ts';

/** A log keeps this much of the start of the output, and a quarter as much of its end. */
const HEAD_BYTES = 1024 * 1024;
const TAIL_BYTES = HEAD_BYTES / 4;
const LONGEST_LINE = 64 * 1024;
const MOST_MESSAGES = 1000;

/** One launch's log: private, capped in size, and without secrets. With no file it only writes to stderr. */
export class Log {
  file: string | undefined;
  readonly secrets = new Redactor();
  #fd: number | undefined;
  #recorded = 0;
  #messages = 0;
  #tail: Buffer[] = [];
  #tailBytes = 0;
  #dropped = 0;
  readonly #unfinished = new Map<string, Buffer>();

  constructor(file?: string) {
    this.file = file;
  }

  get hasText(): boolean {
    return this.#fd !== undefined;
  }

  /** A message of the wrapper's own, to stderr and to the file. */
  say(message: string): void {
    this.note(message);
    warn(this.secrets.redact(message));
  }

  /** A message to the file alone. */
  note(message: string): void {
    if (++this.#messages <= MOST_MESSAGES) this.#append(`agor-sandbox: ${message.slice(0, 2000)}\n`);
  }

  /** Keeps a child's output. Whole lines are redacted, so that a secret split over two chunks is still found. */
  record(stream: string, chunk: Buffer): void {
    const pending = this.#unfinished.get(stream);
    const data = pending?.length ? Buffer.concat([pending, chunk]) : chunk;
    if (this.#recorded >= HEAD_BYTES) {
      this.#unfinished.delete(stream);
      this.#keepInTail(data);
      return;
    }
    let end = data.lastIndexOf('\n') + 1;
    if (data.length - end > LONGEST_LINE) end = data.lastIndexOf(' ') + 1;
    if (data.length - end > LONGEST_LINE) end = data.length;
    this.#unfinished.set(stream, data.subarray(end));
    this.#recorded += end;
    if (end > 0) this.#append(data.toString('utf8', 0, end));
  }

  /** Writes what was held back: unfinished lines, and the end of an output that passed the cap. */
  flush(): void {
    for (const rest of this.#unfinished.values()) if (rest.length > 0) this.#append(`${rest}\n`);
    this.#unfinished.clear();
    const tail = Buffer.concat(this.#tail);
    // A cut falls inside a line, which may hold half a secret.
    const start = this.#dropped === 0 ? 0 : tail.indexOf('\n') + 1 || tail.length;
    if (this.#dropped > 0) this.note(`${this.#dropped + start} bytes of output are left out here.`);
    if (start < tail.length) this.#append(tail.toString('utf8', start).replace(/\n?$/, '\n'));
    this.#tail = [];
    this.#tailBytes = 0;
    this.#dropped = 0;
  }

  #keepInTail(data: Buffer): void {
    this.#tail.push(data);
    this.#tailBytes += data.length;
    while (this.#tailBytes > TAIL_BYTES && this.#tail.length > 1) {
      const oldest = this.#tail.shift()?.length ?? 0;
      this.#tailBytes -= oldest;
      this.#dropped += oldest;
    }
  }

  #append(text: string): void {
    if (this.file === undefined) return;
    try {
      if (this.#fd === undefined) makePrivateDir(dirname(this.file));
      this.#fd ??= openSync(this.file, 'a', 0o600);
      writeAll(this.#fd, this.secrets.redact(text));
    } catch {
      // An unusable state folder is reported when the lease is written. A log alone must not fail a task.
      this.file = undefined;
    }
  }
}
