// The first program in the guest: starts commands for the host and carries gateway connections out.
import { rmSync } from 'node:fs';
import net from 'node:net';
import { runSession } from './guest-session.js';
import { onMessage, splice } from './wire.js';

const [gateway, idleMs] = [process.argv[2], Number(process.argv[3])];
const listeners = new Map();
let sessions = 0;
let idleTimer;

function listen(port) {
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const host = net.connect({ path: '/.vm/gateway.sock', allowHalfOpen: true });
    host.write(String(port).padStart(5, '0'));
    splice(client, host);
  });
  return new Promise((resolve) => server.on('error', resolve).listen(port, gateway, resolve));
}

function openPorts(ports) {
  for (const port of ports) if (!listeners.has(port)) listeners.set(port, listen(port));
  return Promise.all(listeners.values());
}

onMessage(process.stdin, ({ ports }) => openPorts(ports));
rmSync('/.vm/exec.sock', { force: true });
net
  .createServer((socket) => {
    sessions += 1;
    clearTimeout(idleTimer);
    socket.on('error', () => {});
    socket.on('close', () => {
      sessions -= 1;
      if (sessions === 0 && idleMs) idleTimer = setTimeout(() => process.exit(), idleMs);
    });
    runSession(socket, openPorts);
  })
  .listen('/.vm/exec.sock', () => console.log('ready'));
