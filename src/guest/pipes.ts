import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, readSync } from 'node:fs';

/** A shell that holds three pipes, as descriptors 3 to 5, and prints its id in /proc, which in a jail is not `$$`. */
const DONOR = `exec 6<&0; : | (: | (: | sh -c 'read pid _ </proc/self/stat; echo $pid; read _ <&6' 5<&0) 4<&0) 3<&0`;
/** The most that a pipe can be made to hold. */
const PIPE_BYTES = 1024 * 1024;

export interface Pipes {
  theirs: number[];
  ours: [feed: number, out: number, err: number];
}

/**
 * What Node calls a pipe is a socket, on which `cat /dev/stdin` and `echo >/dev/stderr` fail. Node cannot make a real
 * one, and a named one blocks whoever opens it after the writer has closed, so they are borrowed from a shell.
 */
export async function borrowPipes(): Promise<Pipes> {
  const donor = spawn('/bin/sh', ['-c', DONOR], { stdio: ['pipe', 'pipe', 'ignore'] });
  const [said] = await Promise.race([once(donor.stdout, 'data'), once(donor, 'close')]);
  const open = (fd: number, mode: 'r' | 'w') => openSync(`/proc/${Number(String(said))}/fd/${fd}`, mode);
  const feed = open(3, 'w');
  const theirs = [open(3, 'r'), open(4, 'w'), open(5, 'w')];
  const ours: Pipes['ours'] = [feed, open(4, 'r'), open(5, 'r')];
  donor.stdin.end();
  return { theirs, ours };
}

/** What is still in a pipe that does not block. Its end may never come, since a stray process can hold it open. */
export function restOf(fd: number): Buffer {
  const rest = Buffer.allocUnsafe(PIPE_BYTES);
  try {
    return rest.subarray(0, readSync(fd, rest));
  } catch {
    return rest.subarray(0, 0);
  }
}
