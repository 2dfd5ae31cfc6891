import { createServer } from 'node:http';
import { connect } from 'node:net';
import { listen } from '../stand-ins/daemon.js';

export const FAR = '127.0.0.2';
export const serve = (t, host = FAR, answer = () => 'served\n') =>
  listen(
    t,
    createServer((request, response) => request.resume().on('end', () => response.end(answer(request)))),
    host,
  );
export const connections = async (world, ...args) =>
  JSON.parse((await world.cli(['net', '--json', ...args])).stdout).connections;

/** The host's own proxy. Whatever name it is asked for, it dials that port of this test's loopback, or `only`. */
export async function startProxy(t, only) {
  const asked = [];
  const server = createServer((request, response) => response.end(`proxied ${request.url}\n`));
  server.on('connect', ({ url, headers }, socket) => {
    asked.push(`${url} ${headers['proxy-authorization']}`);
    const far = connect({ host: 'localhost', port: only ?? Number(url.split(':')[1]), autoSelectFamily: true });
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    for (const [from, to] of [
      [socket, far],
      [far, socket],
    ])
      from.on('error', () => to.destroy()).pipe(to);
  });
  return { asked, url: `http://me:secret@127.0.0.1:${await listen(t, server)}` };
}
