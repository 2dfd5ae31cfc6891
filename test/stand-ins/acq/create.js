// `acq create`, in acq's order. Nothing is rolled back when a later step fails.
import { createHash, randomBytes } from 'node:crypto';
import { mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { parseCreate } from './create-arguments.js';
import { applyBuiltIn, applyKit } from './kit-apply.js';
import { BUILT_IN, loadKit, useKitCache } from './kit-sources.js';
import { msbOptions } from './msb-options.js';
import { planNetwork } from './network.js';
import { runBackend } from './run-backend.js';
import { boundSecrets, hasSecret, openStore } from './secret-store.js';
import { acqFolder, Failure, put } from './state.js';
import { SSH_AGENT_SOCKET } from './vm/image.js';
import { PROXY_PORT } from './vm/ports.js';

const { env } = process;

function requireKey(store, backend, name) {
  if (hasSecret(store, backend, name, 'usai') || (backend === 'msb' && env.USAI_API_KEY)) return;
  throw new Failure('no USAi key is stored; run: acq secret set -g usai');
}

/** The slow or host-changing steps that the real acq would have taken. */
function slowSteps(backend) {
  const steps = {
    doctor: !env.ACQ_SKIP_MSB_DOCTOR,
    podman: !/^(|0|false|no|off)$/i.test(env.ACQ_MSB_ENSURE_OCI ?? '1'),
    prerequisites: !env.ACQ_MSB_SKIP_PREREQ_CHECK,
  };
  return backend === 'msb' ? Object.keys(steps).filter((step) => steps[step]) : [];
}

function describe(context, request, kits, store) {
  const allow = kits.flatMap((kit) => kit.allow);
  const agentContext = kits.map((kit) => kit.field('agentContext')).filter(Boolean);
  const secrets = boundSecrets(store, context.backend, request.name);
  return {
    ...request,
    backend: context.backend,
    allow,
    ...planNetwork(context, [...BUILT_IN.allow, ...allow]),
    agentContext: agentContext.join('\n'),
    kitSpecs: kits.map((kit) => kit.text),
    secrets,
    ...(context.backend === 'msb' && msbOptions(context.state, { ...request, secrets })),
    sshAgent: Boolean(env.SSH_AUTH_SOCK && statSync(env.SSH_AUTH_SOCK, { throwIfNoEntry: false })?.isSocket()),
    hostSockets: env.ACQ_FORWARD_HOST_SOCKETS?.split(/[\s,]+/).filter(Boolean) ?? [],
    slowSteps: slowSteps(context.backend),
  };
}

function guestEnvironment({ backend, secrets, sshAgent }, kits) {
  const placeholder = (name) => (backend === 'msb' ? `$MSB_${name}` : `sbx-cs-${randomBytes(8).toString('hex')}`);
  const placeholders = Object.fromEntries(Object.keys(secrets).map((name) => [name, placeholder(name)]));
  if (backend === 'msb') return placeholders;
  const proxy = `http://gateway.docker.internal:${PROXY_PORT}`;
  const direct = 'localhost,127.0.0.1,::1,gateway.docker.internal';
  return {
    HOME: '/home/agent',
    HTTP_PROXY: proxy,
    HTTPS_PROXY: proxy,
    NO_PROXY: direct,
    http_proxy: proxy,
    https_proxy: proxy,
    no_proxy: direct,
    ...(sshAgent && { SSH_AUTH_SOCK: SSH_AGENT_SOCKET }),
    ...Object.assign({}, ...kits.map((kit) => kit.environment)),
    ...placeholders,
  };
}

function machineSpec({ options, path }, record, kits) {
  const { backend, mounts, virtualMounts, dropsPlaceholders, hostPorts, image } = record;
  return {
    backend,
    mounts,
    virtualMounts,
    dropsPlaceholders,
    hostPorts,
    image,
    nodeVersion: options.nodeVersion,
    hasHostIds: options.hasHostIds,
    env: guestEnvironment(record, kits),
    sshAgent: record.sshAgent && env.SSH_AUTH_SOCK,
    secretNames: Object.keys(record.secrets),
    idleMs: backend === 'sbx' ? 30_000 : 0,
    bwrap: options.bwrap,
    cannotMount: options.cannotMount,
    extraPortsFile: options.ignoresPorts && path('extra-ports.json'),
  };
}

/** msb never deletes these. */
function takeNameLocks(name) {
  const file = `${createHash('sha256').update(name).digest('hex').slice(0, 32)}.lock`;
  for (const folder of ['locks', 'creation-locks'].map((name) => join(env.HOME, '.microsandbox/run', name))) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, file), '');
  }
}

async function createMachine(context, record, kits) {
  const releaseCache = useKitCache(context.backend);
  // A killed create on msb leaves this file.
  const stage = env.ACQ_STATE_DIR || acqFolder('STATE');
  const staged = join(env.ACQ_MSB_STARTUP_STAGE_DIR || join(stage, 'msb-startup'), `acq-startup.${process.pid}`);
  if (context.backend === 'msb') {
    put(staged, '#!/bin/sh\n');
    takeNameLocks(record.name);
  }
  const code = await runBackend(context, { record, spec: machineSpec(context.state, record, kits) });
  rmSync(staged, { force: true });
  releaseCache();
  if (code !== 0) throw new Failure(`could not create ${record.name}`);
}

function writeProvenance({ backend, name, kits }) {
  const folder = join(env.ACQ_PROVENANCE_DIR || acqFolder('STATE', 'provenance'), backend);
  put(join(folder, `${name}.0.env`), `backend=${backend}\n`);
  put(join(folder, `${name}.0.kits`), kits.join('\n'));
}

export async function create(context) {
  const { state, backend } = context;
  const request = parseCreate(context);
  const store = openStore(state);
  requireKey(store, backend, request.name);
  const kits = request.kits.map((ref) => loadKit(backend, ref));
  const record = describe(context, request, kits, store);
  if (state.options.cannotPull) return console.error(`error: failed to pull ${record.image}: denied`);
  await createMachine(context, record, kits);
  console.log(`Created sandbox ${record.name}`);

  // The backend's inner calls read stdin to its end: a payload is lost, and an open pipe blocks for ever.
  if (!process.stdin.isTTY) await buffer(process.stdin);
  const folder = join(state.machines(backend), record.name);
  applyBuiltIn(folder, state.options);
  for (const kit of kits) await applyKit(folder, backend, kit, state.options);
  if (backend === 'msb' && record.sshAgent) put(join(folder, 'root/var/lib/acq/ssh-auth-sock'), SSH_AGENT_SOCKET);
  writeProvenance(record);
}
