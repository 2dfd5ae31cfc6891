// A sandbox's life as seen from the host. All of its state is one folder.
import { spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { layOutImage } from './image.js';
import { gatewayPorts } from './ports.js';
import { hideFromHost } from './virtual-stat.js';
import { dialIn, onMessage, send, sendStream } from './wire.js';

const SUPERVISOR = join(import.meta.dirname, 'supervisor.cjs');

export const listMachines = (parent) => (existsSync(parent) ? readdirSync(parent).sort() : []);
export const machineExists = (folder) => existsSync(join(folder, 'spec.json'));
export const readSpec = (folder) => JSON.parse(readFileSync(join(folder, 'spec.json'), 'utf8'));

/** Returns false if the name is taken. */
export function defineMachine(folder, spec) {
  mkdirSync(dirname(folder), { recursive: true });
  if (!mkdirSync(folder, { recursive: true })) return false;
  layOutImage(folder, spec);
  writeFileSync(join(folder, 'spec.json'), JSON.stringify({ ...spec, id: randomUUID(), createdAt: new Date() }));
  return true;
}

export async function boot(folder) {
  const log = join(folder, 'boot.log');
  const stdio = ['ignore', 'pipe', openSync(log, 'a')];
  const supervisor = spawn(process.execPath, [SUPERVISOR, folder], { detached: true, cwd: '/', env: {}, stdio });
  await new Promise((resolve) => supervisor.stdout.once('data', resolve).once('end', resolve));
  supervisor.stdout.destroy();
  supervisor.unref();
  if (readFileSync(log, 'utf8').includes('bwrap:')) throw new Error(`boot failed: ${readFileSync(log, 'utf8')}`);
}

async function connect(folder) {
  for (let attempt = 0; attempt < 100; attempt += 1) {
    const socket = await dialIn(folder, 'shared/exec.sock').catch(() => {});
    if (socket) return socket;
    await (attempt % 25 === 0 ? boot(folder) : sleep(20));
  }
  throw new Error('the sandbox did not start');
}

/**
 * Runs a command, starting the sandbox if it is stopped. `input` is a buffer or a stream. Resolves to
 * `{code, signal, problem}`; if the sandbox is removed meanwhile, to code 1.
 */
export async function runInGuest(folder, { input, onOutput = () => {}, ...request }) {
  const spec = readSpec(folder);
  const socket = await connect(folder);
  // A file's time can lag the clock by a tick.
  const since = Date.now() - 10;
  const env = { ...spec.env, ...request.env };
  send(socket, { request: { cwd: '/home/agent', ...request, env, ports: gatewayPorts(spec) } });
  if (input?.pipe) {
    sendStream(socket, 'stdin', input);
    input.on('end', () => send(socket, { end: true }));
  } else {
    send(socket, { data: input?.toString('base64'), end: true });
  }
  return new Promise((resolve) => {
    const lost = () => resolve({ code: 1, problem: 'lost the connection to the sandbox' });
    onMessage(socket, ({ channel, data, exit }) =>
      exit ? resolve(exit) : onOutput(channel, Buffer.from(data, 'base64')),
    );
    socket.on('end', lost).on('close', lost);
  }).finally(() => {
    socket.destroy();
    hideFromHost(spec, since);
  });
}

export async function isUp(folder) {
  const socket = await dialIn(folder, 'shared/exec.sock').catch(() => {});
  return socket?.destroy() !== undefined;
}

export async function stopMachine(folder) {
  const control = await dialIn(folder, 'control.sock').catch(() => {});
  if (!control) return;
  await new Promise((resolve) => control.on('end', resolve).on('close', resolve).resume());
  control.destroy();
}

export async function removeMachine(folder) {
  await stopMachine(folder);
  const remove = () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  try {
    remove();
  } catch {
    // The guest may have left read-only folders.
    spawnSync('/bin/chmod', ['-R', 'u+rwX', folder]);
    remove();
  }
}
