// The detached host process behind one running sandbox. A connection to its control socket ends the guest.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { createGateway } from './gateway.js';
import { GATEWAY, jailArguments, nestedMounts } from './image.js';
import { gatewayPorts } from './ports.js';
import { send, shortPath } from './wire.js';

const folder = process.argv[2];
const spec = JSON.parse(readFileSync(join(folder, 'spec.json'), 'utf8'));
const near = shortPath(folder);
const MOUNT = 'until [ "$1" = -- ]; do mount -n --bind -o ro,nosuid,nodev "$1" "$1"; shift; done; shift; exec "$@"';
const ignore = () => {};

function listen(server, name) {
  rmSync(join(folder, name), { force: true });
  return once(server.listen(join(near, name)), 'listening');
}

async function main() {
  // Two execs may both wake a stopped sandbox. The kernel gives this abstract name to only one.
  const lock = net.createServer((socket) => socket.destroy()).on('error', () => process.exit());
  await once(lock.listen(`\0acq-stand-in-${spec.id}`), 'listening');
  await listen(createGateway(spec), 'shared/gateway.sock');

  // Passed by descriptor, so that the guest cannot read host paths in /proc/1/cmdline.
  writeFileSync(join(folder, 'jail.args'), `${jailArguments(folder, spec).join('\0')}\0`);
  const nested = nestedMounts(spec).map(({ path }) => path);
  const ownMounts = spec.cannotMount ? [] : ['unshare', '--mount', 'sh', '-c', MOUNT, 'sh', ...nested, '--'];
  const init = [...ownMounts, '/opt/image/bin/node', '/.vm/init.cjs', GATEWAY, String(spec.idleMs ?? 0)];
  const jail = spawn(spec.bwrap, ['--args', '3', '--info-fd', '4', ...init], {
    env: {},
    stdio: ['pipe', 'pipe', 'inherit', openSync(join(folder, 'jail.args'), 'r'), 'pipe'],
  });
  jail.on('exit', () => process.exit());
  jail.stdin.on('error', ignore);
  process.stdout.on('error', ignore);
  const info = text(jail.stdio[4]);

  // bubblewrap exits only once the namespace's first process, and so every other, is gone.
  const powerOff = async () => process.kill(JSON.parse(await info)['child-pid'], 'SIGKILL');
  const control = net.createServer((socket) => {
    socket.on('error', ignore);
    powerOff().catch(ignore);
  });
  await listen(control, 'control.sock');
  jail.stdout.pipe(process.stdout);

  setInterval(() => {
    // A test that removes its folder without destroy() must not leave a guest behind.
    if (!existsSync(join(near, 'spec.json'))) process.exit();
    send(jail.stdin, { ports: gatewayPorts(spec) });
  }, 200);
}

main();
