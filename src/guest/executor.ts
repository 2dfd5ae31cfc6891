import { closeSync, readFileSync, writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { createSecureContext } from 'node:tls';
import { isMainThread } from 'node:worker_threads';
import { patiently } from '../net/streams.ts';
import { TUNNEL_VARIABLE } from '../protocol/job.ts';
import { PRELOAD_VARIABLE, type PreloadOrder, type Reads } from '../protocol/standby.ts';
import { loadAsNoted, noteLoaded } from './modules.ts';
import { change, watchEnv } from './watched-env.ts';

/*
 * Preloaded into the executor where there are spares. It notes what the executor has loaded. In a spare it also loads
 * what the last one did, says which variables were read meanwhile, and holds the executor still until the claim.
 */

const LAUNCHER_FD = 3;

/** It reads its variables as it loads, and they name ports that only the job has. */
function loadRedirect(): void {
  if (!process.env[TUNNEL_VARIABLE]) return;
  const file = `${import.meta.dirname}/redirect.cjs`;
  createRequire(file)(file);
}

/** Resolves once the program has begun to read its stdin. One that blocks on it never can be started ahead. */
function untilReading(): Promise<void> {
  const own = Object.getOwnPropertyDescriptor(process, 'stdin') ?? {};
  return new Promise((resolve) => {
    const get = () => {
      Object.defineProperty(process, 'stdin', own);
      return process.stdin.on('newListener', (event) => /^(data|readable)$/.test(String(event)) && resolve());
    };
    Object.defineProperty(process, 'stdin', { ...own, get });
  });
}

async function loadAhead(notes: string, payloadEnv: Record<string, string>, reading: Promise<void>): Promise<void> {
  const { env } = process;
  const watch = watchEnv();
  await reading;
  await new Promise(setImmediate);
  const before = Object.fromEntries(Object.keys(payloadEnv).map((name) => [name, env[name] ?? null]));
  const early = watch.takeReads();
  change(payloadEnv);
  await loadAsNoted(notes);
  // Node reads its file of extra authorities at this call at the latest, and the file is about to go.
  createSecureContext();
  change(before);

  const said = Buffer.from(`${JSON.stringify({ early, late: watch.takeReads() } satisfies Reads)}\n`);
  for (let done = 0; done < said.length; ) done += patiently(() => writeSync(LAUNCHER_FD, said, done));
  // No timer fires and no payload is read until this returns.
  change(JSON.parse(readFileSync(LAUNCHER_FD, 'utf8')));
  closeSync(LAUNCHER_FD);
  watch.stop();
  loadRedirect();
}

function begin({ notes, env, payloadEnv }: PreloadOrder): void {
  change(env);
  const reading = untilReading();
  const ready = payloadEnv ? loadAhead(notes, payloadEnv, reading) : reading;
  if (!payloadEnv) loadRedirect();
  // A module that has failed once fails for good, so such an executor serves no job.
  ready.then(
    () => process.once('exit', () => noteLoaded(notes)),
    () => process.exit(1),
  );
}

// A worker thread loads this file too.
if (isMainThread) begin(JSON.parse(process.env[PRELOAD_VARIABLE] ?? ''));
else loadRedirect();
