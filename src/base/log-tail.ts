const TAIL_BYTES = 256 * 1024;
const SAMPLE_BYTES = 1024;
/** Once this much has been written, only samples are, until the end. */
const MOST_BYTES = 4 * 1024 * 1024;
const TICK_MS = 500;

/**
 * Output past a log's cap. Twice a second it writes what has come, or a sample if that is a flood, so that a reader who
 * follows the log sees the task go on. It holds whole lines only.
 */
export class LogTail {
  readonly #write: (text: string) => void;
  #chunks: Buffer[] = [];
  #held = 0;
  #arrived = 0;
  #leftOut = 0;
  #written = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(write: (text: string) => void) {
    this.#write = write;
  }

  leaveOut(bytes: number): void {
    this.#leftOut += bytes;
  }

  add(lines: Buffer): void {
    if (lines.length === 0) return;
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref();
    this.#chunks.push(lines);
    this.#held += lines.length;
    this.#arrived += lines.length;
    while (this.#held > TAIL_BYTES && this.#chunks.length > 1) {
      const oldest = this.#chunks.shift()?.length ?? 0;
      this.#held -= oldest;
      this.#leftOut += oldest;
    }
  }

  flush(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#pass(0, this.#held);
  }

  #tick(): void {
    const held = Buffer.concat(this.#chunks);
    const isFlood = this.#arrived > TAIL_BYTES;
    this.#arrived = 0;
    if (isFlood) this.#pass(0, held.lastIndexOf('\n', SAMPLE_BYTES) + 1);
    else if (this.#written < MOST_BYTES || held.length <= SAMPLE_BYTES) this.#pass(0, held.length);
    else this.#pass(held.indexOf('\n', held.length - SAMPLE_BYTES) + 1, held.length);
  }

  /** Leaves out what is before `start`, writes up to `end`, and keeps the rest. */
  #pass(start: number, end: number): void {
    const held = Buffer.concat(this.#chunks);
    const leftOut = this.#leftOut + start;
    if (leftOut > 0) this.#write(`agor-sandbox: ${leftOut} bytes of output are left out here.\n`);
    if (end > start) this.#write(held.toString('utf8', start, end));
    this.#chunks = [held.subarray(end)];
    this.#held = held.length - end;
    this.#written += end - start;
    this.#leftOut = 0;
  }
}
