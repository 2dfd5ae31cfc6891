import { once } from 'node:events';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { passOver } from '../protocol/debug.ts';
import { CHANNEL_PATHS, type Status } from '../protocol/job.ts';
import type { GuestChannel } from './channel.ts';
import type { Children } from './children.ts';
import { borrowPipes, restOf } from './pipes.ts';
import type { Stdio } from './stdio.ts';

/** Copies a pipe into a stream. Returns the way to pass on its last bytes. */
function pump(fd: number, stream: Duplex): () => void {
  const reader = new Socket({ fd, writable: false });
  reader.pipe(stream, { end: false });
  return () => {
    reader.unpipe(stream);
    for (let chunk = reader.read(); chunk; chunk = reader.read()) stream.write(chunk);
    if (!reader.destroyed) stream.write(restOf(fd));
    reader.destroy();
  };
}

/** By streams of the channel. The launcher then exits 0, so that the backend's client adds no words of its own. */
export async function carriedStdio(channel: GuestChannel): Promise<Stdio> {
  const open = (name: string) => channel.post(CHANNEL_PATHS.stdio, name);
  const [stdin, stdout, stderr, own] = await Promise.all([
    open('stdin'),
    open('stdout'),
    open('stderr'),
    borrowPipes(),
  ]);
  const outputs = [stdout, stderr];
  // The host ends each of these once it has read all of it.
  const taken = Promise.all(outputs.map((stream) => new Promise((resolve) => stream.resume().once('close', resolve))));
  let ending: Promise<never> | undefined;
  let started: Children | undefined;
  // No signal comes when the backend's client is killed, so this is how the command learns of it.
  void taken.then(async () => {
    if (ending) return;
    await started?.rememberTree();
    process.exit(1);
  });
  const lastSteps: (() => void)[] = [];
  const end = async (code: number) => {
    for (const step of lastSteps) step();
    for (const stream of outputs) stream.end();
    await taken;
    await channel
      .post(CHANNEL_PATHS.status, JSON.stringify({ event: 'exited', code } satisfies Status))
      .catch(passOver("the command's stdio"));
    return process.exit(0);
  };
  return {
    async read(length) {
      const chunks: Buffer[] = [];
      for (let left = length; left > 0; ) {
        const chunk: Buffer | null = stdin.read(Math.min(left, stdin.readableLength || 1));
        if (chunk) chunks.push(chunk);
        else await once(stdin, 'readable');
        left -= chunk?.length ?? 0;
      }
      return Buffer.concat(chunks).toString();
    },
    async open(children, pipes = own) {
      started = children;
      const [feed, out, err] = pipes.ours;
      stdin.pipe(new Socket({ fd: feed, readable: false }).on('error', passOver("the command's stdio")));
      lastSteps.push(() => children.killAll(), pump(out, stdout), pump(err, stderr));
      return pipes.theirs;
    },
    exit(code) {
      ending ??= end(code);
      return ending;
    },
  };
}
