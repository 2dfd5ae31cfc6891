import { appendFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { MIB, makePrivateDir } from '../base/files.ts';
import { randomHex } from '../base/ids.ts';
import { tryLstat } from '../base/paths.ts';
import type { Line } from './net-log-reader.ts';

/*
 * One line of JSON when a connection is decided, and one with the same id when it has ended. Past a size, connections
 * to one place share a line, so that a flood can neither fill the disk nor push anything out.
 */

export type Decision = Pick<Line, 'host' | 'port' | 'verdict' | 'rule' | 'needs'>;
export interface Counters {
  bytesWritten: number;
  bytesRead: number;
}

const SHARED_FROM_BYTES = MIB;
const LAST_BYTES = 16 * MIB;
const MOST_PLACES = 1000;
export const OTHER_HOSTS = '(others)';

export function netLogFile(logFile: string): string {
  return join(logFile, '..', '..', 'connections', basename(logFile));
}

export const OTHER_WAYS = '{"otherWays":true}\n';

export class NetLog {
  readonly #file: string | undefined;
  readonly #shared = { allowed: new Map<string, Line>(), denied: new Map<string, Line>() };
  readonly #open = new Set<() => void>();
  #size: number;
  #hasFolder = false;

  constructor(logFile: string | undefined, hasOtherWays = false) {
    this.#file = logFile && netLogFile(logFile);
    this.#size = tryLstat(this.#file ?? '')?.size ?? 0;
    if (hasOtherWays && this.#size === 0) this.#append(OTHER_WAYS);
  }

  /** Records a decision. Returns what to call when the connection has ended. */
  add(decision: Decision, counters?: () => Counters | undefined): () => void {
    const isShared = this.#size >= SHARED_FROM_BYTES;
    const line = isShared ? this.#sharedLine(decision) : this.#newLine(decision);
    if (++line.count === 1) this.#write(line);
    const end = () => {
      if (!this.#open.delete(end)) return;
      line.sent += counters?.()?.bytesWritten ?? 0;
      line.received += counters?.()?.bytesRead ?? 0;
      if (!isShared) this.#write(line);
    };
    if (counters) this.#open.add(end);
    return end;
  }

  close(): void {
    for (const end of this.#open) end();
    for (const places of Object.values(this.#shared)) {
      for (const line of places.values()) this.#write(line);
      places.clear();
    }
  }

  #newLine(decision: Decision): Line {
    return { id: randomHex(12), time: new Date().toISOString(), ...decision, sent: 0, received: 0, count: 0 };
  }

  #sharedLine(decision: Decision): Line {
    const places = this.#shared[decision.verdict];
    const isNamed = places.size < MOST_PLACES || places.has(`${decision.host}:${decision.port}`);
    const place = isNamed ? decision : { ...decision, host: OTHER_HOSTS, port: 0, rule: null, needs: undefined };
    const line = places.get(`${place.host}:${place.port}`) ?? this.#newLine(place);
    places.set(`${place.host}:${place.port}`, line);
    return line;
  }

  #write(line: Line): void {
    this.#append(`${JSON.stringify(line)}\n`);
  }

  #append(text: string): void {
    this.#size += text.length;
    try {
      if (!this.#file || this.#size >= LAST_BYTES) return;
      if (!this.#hasFolder) makePrivateDir(dirname(this.#file));
      this.#hasFolder = true;
      appendFileSync(this.#file, text, { mode: 0o600 });
    } catch {
      // A log alone must not fail a task.
    }
  }
}
