import { openSync } from 'node:fs';
import { dirname } from 'node:path';
import { makePrivateDir } from './files.ts';
import { LogTail } from './log-tail.ts';
import { type Say, warn, writeAll } from './output.ts';
import { Redactor } from './redact.ts';

/** A log keeps this much of the start of each stream. The rest goes through a LogTail. */
const HEAD_BYTES = 1024 * 1024;
const LONGEST_LINE = 64 * 1024;
const MOST_MESSAGES = 1000;
const OWN_LINE = /^agor-sandbox: .*\n/gm;

interface Stream {
  recorded: number;
  /** The end of the output so far, which may stop in the middle of a secret. */
  unfinished: Buffer;
  /** The rest of a line that was too long to keep is being left out. */
  isSkipping?: boolean;
}

/** One launch's log: private, capped in size, and without secrets. With no file it only writes to stderr. */
export class Log {
  file: string | undefined;
  /** Takes stderr's place, in a process whose stderr nobody reads. */
  onSay?: Say;
  readonly secrets = new Redactor();
  #fd: number | undefined;
  #messages = 0;
  #relayedMessages = 0;
  readonly #streams = new Map<string, Stream>();
  readonly #tail = new LogTail((text) => this.#append(text));

  constructor(file?: string) {
    this.file = file;
  }

  get hasText(): boolean {
    return this.#fd !== undefined;
  }

  /** A message of the wrapper's own, to stderr and to the file. */
  say(message: string): void {
    this.note(message);
    (this.onSay ?? warn)(this.secrets.redact(message));
  }

  /** A message to the file alone. */
  note(message: string): void {
    if (++this.#messages <= MOST_MESSAGES)
      this.#append(`agor-sandbox: ${this.secrets.redact(message).slice(0, 2000)}\n`);
  }

  /** Keeps a child's output. Whole lines are redacted, so that a secret split over two chunks is still found. */
  record(name: string, chunk: Buffer): void {
    const stream = this.#streams.get(name) ?? { recorded: 0, unfinished: Buffer.alloc(0) };
    this.#streams.set(name, stream);
    const data = stream.unfinished.length > 0 ? Buffer.concat([stream.unfinished, chunk]) : chunk;
    let end = data.lastIndexOf('\n') + 1;
    if (stream.recorded >= HEAD_BYTES) {
      this.#recordLate(stream, data, end);
      return;
    }
    if (data.length - end > LONGEST_LINE) end += this.secrets.safeCut(data.toString('latin1', end));
    if (data.length - end > HEAD_BYTES) end = data.length;
    stream.unfinished = data.subarray(end);
    stream.recorded += end;
    if (end > 0) this.#append(data.toString('utf8', 0, end));
  }

  /** Writes what was held back: the end of an output that passed the cap, and unfinished lines. */
  flush(): void {
    this.#tail.flush();
    for (const { unfinished } of this.#streams.values()) if (unfinished.length > 0) this.#append(`${unfinished}\n`);
    this.#streams.clear();
  }

  #recordLate(stream: Stream, data: Buffer, end: number): void {
    const start = stream.isSkipping ? data.indexOf('\n') + 1 : 0;
    stream.isSkipping = (stream.isSkipping && end === 0) || data.length - end > LONGEST_LINE;
    stream.unfinished = data.subarray(stream.isSkipping ? data.length : end);
    this.#tail.leaveOut(start + data.length - end - stream.unfinished.length);
    let lines = data.subarray(start, end);
    // Messages from the guest launcher arrive among the output. The task can imitate them, so they are counted apart.
    if (this.#relayedMessages < MOST_MESSAGES && lines.includes('agor-sandbox: ')) {
      const keep = (line: string) => {
        if (++this.#relayedMessages > MOST_MESSAGES || line.length > 2000) return line;
        this.#append(line);
        return '';
      };
      lines = Buffer.from(lines.toString().replace(OWN_LINE, keep));
    }
    this.#tail.add(lines);
  }

  #append(text: string): void {
    if (this.file === undefined) return;
    try {
      if (this.#fd === undefined) makePrivateDir(dirname(this.file));
      this.#fd ??= openSync(this.file, 'a', 0o600);
      writeAll(this.#fd, this.secrets.redact(text));
    } catch {
      // An unusable state directory is reported when the lease is written. A log alone must not fail a task.
      this.file = undefined;
    }
  }
}
