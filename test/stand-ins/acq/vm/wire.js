import { closeSync, openSync } from 'node:fs';
import net from 'node:net';
import { createInterface } from 'node:readline';

/** A socket path holds about 100 bytes and test folders are deep, so reach the folder through a descriptor. */
export const shortPath = (folder) => `/proc/self/fd/${openSync(folder, 'r')}`;

export const dial = (address) =>
  new Promise((resolve, reject) => {
    const socket = net.connect({ ...address, allowHalfOpen: true, noDelay: true }, () => resolve(socket));
    socket.on('error', reject);
  });

export const send = (socket, message) => socket.write(`${JSON.stringify(message)}\n`);

export function onMessage(socket, handle) {
  const lines = createInterface({ input: socket }).on('error', () => {});
  lines.on('line', (line) => {
    // A killed peer can leave half a line.
    if (line.endsWith('}')) handle(JSON.parse(line));
  });
}

export function sendStream(socket, channel, stream) {
  stream.on('data', (chunk) => {
    if (!socket.writable || send(socket, { channel, data: chunk.toString('base64') })) return;
    stream.pause();
    socket.once('drain', () => stream.resume());
  });
  socket.on('close', () => stream.resume());
}

export function splice(left, right) {
  left.on('error', () => right.destroy()).pipe(right);
  right.on('error', () => left.destroy()).pipe(left);
}

export async function dialIn(folder, name) {
  const fd = openSync(folder, 'r');
  return dial({ path: `/proc/self/fd/${fd}/${name}` }).finally(() => closeSync(fd));
}
