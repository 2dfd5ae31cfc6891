import { createServer } from 'node:http';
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
