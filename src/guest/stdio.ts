import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Children } from './children.ts';
import { patiently } from './streams.ts';

/** A shell that holds three pipes, as descriptors 3 to 5, and prints its id in /proc, which in a jail is not `$$`. */
const DONOR = `exec 6<&0; : | (: | (: | sh -c 'read pid _ </proc/self/stat; echo $pid; read _ <&6' 5<&0) 4<&0) 3<&0`;
/** The most that a pipe can be made to hold. */
const PIPE_BYTES = 1024 * 1024;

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
  process.on('exit', () => {
    const rest = Buffer.allocUnsafe(PIPE_BYTES);
    try {
      if (!reader.destroyed) writeOut(to, rest.subarray(0, readSync(from, rest)));
    } catch {
      // It is empty.
    }
  });
}

/**
 * What Node calls a pipe is a socket, on which `cat /dev/stdin` and `echo >/dev/stderr` fail. Node cannot make a real
 * one, and a named one blocks whoever opens it after the writer has closed, so they are borrowed from a shell.
 */
export async function throughPipes(children: Children): Promise<number[]> {
  const donor = spawn('/bin/sh', ['-c', DONOR], { stdio: ['pipe', 'pipe', 'ignore'] });
  const [said] = await Promise.race([once(donor.stdout, 'data'), once(donor, 'close')]);
  const open = (fd: number, mode: 'r' | 'w') => openSync(`/proc/${Number(String(said))}/fd/${fd}`, mode);
  const [feed, stdio] = [open(3, 'w'), [open(3, 'r'), open(4, 'w'), open(5, 'w')]];
  pump(open(4, 'r'), 1);
  pump(open(5, 'r'), 2);
  donor.stdin.end();
  children.start(['/bin/sh', '-c', 'exec cat'], process.env, [0, feed, 'ignore']);
  closeSync(feed);
  return stdio;
}
