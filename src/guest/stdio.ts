import { closeSync, readSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { patiently } from '../net/streams.ts';
import type { Job } from '../protocol/job.ts';
import type { Children } from './children.ts';
import { borrowPipes, type Pipes, restOf } from './pipes.ts';

/** How the command's stdio and status reach the host. */
export interface Stdio {
  /** Reads no further than asked, since the rest of stdin is the command's. */
  read(length: number): Promise<string>;
  /** The command's three descriptors. One that was started ahead has its pipes already. */
  open(children: Children, ahead?: Pipes): Promise<number[]>;
  exit(code: number): Promise<never>;
}

function writeOut(fd: number, bytes: Buffer): void {
  try {
    for (let done = 0; done < bytes.length; ) done += patiently(() => writeSync(fd, bytes, done));
  } catch {
    // The host's side is gone, and this job is about to be ended.
  }
}

/** Copies a pipe to one of our own descriptors, and at our exit what is still in it. */
function pump(from: number, to: number): void {
  const reader = new Socket({ fd: from, writable: false }).on('data', (chunk) => writeOut(to, chunk));
  process.on('exit', () => reader.destroyed || writeOut(to, restOf(from)));
}

/** By this process's own descriptors and exit code. */
export function ownStdio({ realPipes }: Pick<Job, 'realPipes'>): Stdio {
  // Asked for now, so that they are there when the rest of the guest is ready.
  const own = realPipes ? borrowPipes() : undefined;
  return {
    async read(length) {
      const bytes = Buffer.alloc(length);
      for (let filled = 0; filled < length; ) {
        const count = patiently(() => readSync(0, bytes, filled, length - filled, null));
        if (count === 0) throw new Error('stdin did not reach the sandbox');
        filled += count;
      }
      return bytes.toString();
    },
    async open(children, ahead) {
      const pipes = ahead ?? (await own);
      if (!pipes) {
        // Node opens these at its first pipe(), which makes them non-blocking for the command too. A spawn undoes that.
        for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
        return [0, 1, 2];
      }
      const { theirs, ours } = pipes;
      const [feed, out, err] = ours;
      pump(out, 1);
      pump(err, 2);
      children.start(['/bin/sh', '-c', 'exec cat'], process.env, [0, feed, 'ignore']);
      closeSync(feed);
      return theirs;
    },
    exit: async (code) => process.exit(code),
  };
}
