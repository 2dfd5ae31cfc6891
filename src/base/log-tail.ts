const TAIL_BYTES = 256 * 1024;
/** Once this much has been written, nothing more is until the end. */
const MOST_BYTES = 4 * 1024 * 1024;
const TICK_MS = 500;

/** Output past a log's cap. Twice a second it writes the latest whole lines, so that a reader sees the task go on. */
export class LogTail {
  readonly #write: (text: string) => void;
  #chunks: Buffer[] = [];
  #held = 0;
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
    this.#timer ??= setInterval(() => this.#written < MOST_BYTES && this.flush(), TICK_MS).unref();
    this.#chunks.push(lines);
    this.#held += lines.length;
    while (this.#held > TAIL_BYTES && this.#chunks.length > 1) {
      const oldest = this.#chunks.shift()?.length ?? 0;
      this.#held -= oldest;
      this.#leftOut += oldest;
    }
  }

  flush(): void {
    if (this.#leftOut > 0) this.#write(`agor-sandbox: ${this.#leftOut} bytes of output are left out here.\n`);
    if (this.#held > 0) this.#write(Buffer.concat(this.#chunks).toString());
    this.#written += this.#held;
    this.#chunks = [];
    this.#held = 0;
    this.#leftOut = 0;
  }
}
