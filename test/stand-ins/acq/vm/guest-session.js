// One command in the guest, from the host's request to its exit status.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fchmodSync, openSync } from 'node:fs';
import net from 'node:net';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { onMessage, send, sendStream } from './wire.js';

const OUTPUT_GRACE_MS = 2000;

/** Node's own "pipes" are sockets, so real ones are borrowed. A VM's are root's: the agent cannot open /dev/stdin. */
async function makePipes() {
  const donor = spawn('bash', ['--norc', '-c', 'exec 3< <(:) 4< <(:) 5< <(:); echo; read']);
  await once(donor.stdout, 'data');
  const open = (fd, mode) => openSync(`/proc/${donor.pid}/fd/${fd}`, mode);
  const pipes = [3, 4, 5].map((fd) => ({ read: open(fd, 'r'), write: open(fd, 'w') }));
  for (const { read } of pipes) fchmodSync(read, 0);
  donor.stdin.end();
  await once(donor, 'exit');
  return pipes;
}

async function start(socket, { argv, env, cwd, diesWithClient, unreadWarning }, input) {
  const [stdin, stdout, stderr] = await makePipes();
  const stdio = [stdin.read, stdout.write, stderr.write];
  const child = spawn(argv[0], argv.slice(1), { cwd, env: { PATH: process.env.PATH, ...env }, stdio, detached: true });
  for (const fd of stdio) closeSync(fd);
  const feed = new net.Socket({ fd: stdin.write, readable: false }).on('error', () => {
    if (unreadWarning) send(socket, { channel: 'stderr', data: btoa(unreadWarning) });
    input.resume();
  });
  input.pipe(feed);
  const drained = Object.entries({ stdout, stderr }).map(([channel, pipe]) => {
    const stream = new net.Socket({ fd: pipe.read, writable: false });
    sendStream(socket, channel, stream);
    return once(stream, 'end');
  });
  const abandon = () => diesWithClient && child.kill('SIGKILL');
  if (socket.destroyed) abandon();
  socket.on('close', abandon);
  const [code, signal] = await once(child, 'exit');
  // A background process may hold the pipes for ever. A slow reader is waited for.
  let done = false;
  const allDrained = Promise.all(drained).then(() => {
    done = true;
  });
  do await Promise.race([allDrained, sleep(OUTPUT_GRACE_MS)]);
  while (!done && socket.writableNeedDrain);
  return { code, signal };
}

export function runSession(socket, openPorts) {
  const input = new PassThrough();
  socket.on('close', () => input.end());
  onMessage(socket, async ({ request, data, end }) => {
    if (data) input.write(Buffer.from(data, 'base64'));
    if (end) input.end();
    if (!request) return;
    await openPorts(request.ports);
    const exit = await start(socket, request, input).catch((error) => ({
      code: 127,
      problem: `cannot start ${request.argv[0]} in ${request.cwd}: ${error.code}`,
    }));
    send(socket, { exit });
    socket.end();
  });
}
