import { once } from 'node:events';
import { openSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { type Duplex, PassThrough, type Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { signalExitCode } from '../base/signals.ts';
import type { Sink, StartOptions } from '../base/spawn.ts';
import { passOver } from '../protocol/debug.ts';

/*
 * Node cannot hand a descriptor to a process that is not its child. So a keeper passes its child's streams on, each by a
 * socket in the sandbox's private folder. The one named `exit` carries the child's status.
 */

const ignore = passOver("a spare's stream");

/** A socket's whole path has at most 107 bytes. */
function socketsIn(runDir: string): (name: string) => string {
  const folder = process.platform === 'linux' ? `/proc/self/fd/${openSync(runDir, 'r')}` : runDir;
  return (name) => join(folder, `${name}.sock`);
}

/** The keeper's side. `onIdle` gets what the child writes to stderr before anybody has borrowed that. */
export function lendStreams(
  runDir: string,
  { hasStdio, hasChannel }: { hasStdio: boolean; hasChannel: boolean },
  onIdle: (chunk: Buffer) => void,
) {
  const pathOf = socketsIn(runDir);
  const borrowed = new Map<string, Socket>();
  const lend = (name: string, use: (socket: Socket) => void) => {
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      server.close();
      borrowed.set(name, socket);
      use(socket.on('error', ignore));
    });
    // A socket that cannot be made cannot be borrowed, and the task then starts a transport of its own.
    server.on('error', ignore).listen(pathOf(name));
  };
  const output = (name: string) => (stream: Readable) => {
    stream.on('data', onIdle);
    lend(name, (socket) => stream.off('data', onIdle).pipe(socket));
  };
  const input = new PassThrough();
  const channel = (near: Duplex) =>
    lend('channel', (socket) => {
      near.on('error', ignore).pipe(socket).pipe(near);
      socket.once('close', () => near.destroy());
    });
  if (hasStdio) lend('stdin', (socket) => socket.pipe(input));
  const stdio: Partial<StartOptions> = {
    ...(hasStdio && { input, stdout: output('stdout') }),
    ...(hasChannel && { channel }),
    stderr: output('stderr'),
  };

  /** Resolves when the borrower has had all, or has gone. */
  const until = (exited: Promise<number>) =>
    new Promise<void>((resolve) => {
      lend('exit', (socket) => socket.resume().once('end', resolve).once('close', resolve));
      void exited.then((code) => {
        for (const name of ['stdout', 'stderr']) borrowed.get(name)?.end();
        if (!borrowed.get('exit')?.end(String(code))) resolve();
      });
    });
  return { stdio, until };
}

export interface Borrower {
  stdout?: Sink;
  stderr: Sink;
  channel?: (socket: Duplex) => void;
}

/** The task's side. It rejects, with nothing given to the borrower, unless every stream is there. */
export async function borrowStreams(runDir: string, borrower: Borrower) {
  const pathOf = socketsIn(runDir);
  const open = async (name: string) => {
    const socket = connect({ path: pathOf(name), allowHalfOpen: true }).on('error', ignore);
    await once(socket, 'connect');
    return socket;
  };
  const [exit, stderr, stdout, stdin, channel] = await Promise.all([
    open('exit'),
    open('stderr'),
    borrower.stdout && open('stdout'),
    borrower.stdout && open('stdin'),
    borrower.channel && open('channel'),
  ]);
  borrower.stderr(stderr);
  if (stdout) borrower.stdout?.(stdout);
  if (channel) borrower.channel?.(channel);
  const read = [stderr, stdout, exit].map((socket) => socket && finished(socket, { writable: false }).catch(ignore));
  let code = '';
  exit.on('data', (chunk) => {
    code += chunk;
  });
  const exited = Promise.all(read).then(() => {
    exit.destroy();
    // A keeper that dies takes its child along.
    return code === '' ? signalExitCode('SIGKILL') : Number(code);
  });
  return { stdin, exited };
}
