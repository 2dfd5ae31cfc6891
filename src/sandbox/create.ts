import { constants, copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { driverOf } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { makePrivateDir } from '../base/files.ts';
import { backendEnv, inheritedEnv } from '../base/host-env.ts';
import type { Log } from '../base/log.ts';
import { writeAll } from '../base/output.ts';
import { lastWords } from '../base/spawn.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { guestDir } from '../model/layout.ts';
import type { Plan } from '../model/plan.ts';
import { readValue } from '../model/secrets.ts';
import { runStep } from '../model/step.ts';

function writeFolders(plan: Plan): void {
  makePrivateDir(plan.runDir);
  for (const folder of plan.keptFolders) mkdirSync(folder, { recursive: true });
  for (const folder of plan.folders) mkdirSync(folder, { mode: 0o700 });
  mkdirSync(guestDir(plan.runDir));
  for (const [path, text] of Object.entries(plan.files)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
  for (const [from, to] of Object.entries(plan.copies)) {
    mkdirSync(dirname(to), { recursive: true });
    copyFileSync(from, to, constants.COPYFILE_FICLONE);
  }
}

/** Passes the backend's output to stderr and the log, in whole lines, so that it can be redacted. */
function relayTo(log: Log): (stream: string, chunk: Buffer) => void {
  const unfinished = new Map<string, string>();
  return (stream, chunk) => {
    log.record(stream, chunk);
    const text = (unfinished.get(stream) ?? '') + chunk;
    const end = text.lastIndexOf('\n') + 1;
    unfinished.set(stream, text.slice(end).slice(-4096));
    writeAll(2, log.secrets.redact(text.slice(0, end)), 1000);
  };
}

/** Carries out a plan up to the point where jobs can run. Whatever happens, the lease knows what to undo. */
export async function createSandbox(handle: LeaseHandle, plan: Plan, log: Log): Promise<void> {
  await handle.whileOpen((lease, save) => {
    Object.assign(lease, { plan, env: backendEnv(), created: true, folders: [...plan.folders, ...lease.folders] });
    save();
    writeFolders(plan);
  });
  const options = { env: { ...inheritedEnv(), ...plan.env }, onOutput: relayTo(log) };
  let said = '';
  for (const step of plan.create) {
    const input = step.stdin && `${readValue(step.stdin)}\n`;
    const attempt = () => runStep(step, { ...options, input }, (argv, how) => handle.start(argv, how));
    const deadline = Date.now() + step.timeoutMs;
    let result = await attempt();
    const mustWait = () => step.waitsOut && result.code !== 0 && result.stderr.includes(step.waitsOut);
    for (let pauseMs = 1000; mustWait() && Date.now() < deadline; pauseMs = Math.min(2 * pauseMs, 8000)) {
      await sleep(pauseMs);
      result = await attempt();
    }
    said = /^error: (.{1,300})/m.exec(result.stderr)?.[1] ?? lastWords(result);
    if (!handle.isOpen()) throw handle.removed();
    if (result.code !== 0 && !step.mayFail) {
      const what = `"${step.what}" failed with exit code ${result.code}: ${said}.`;
      throw new Failure(
        Exit.sandbox,
        what,
        'Run "agor-sandbox doctor", and "agor-sandbox logs" for all that it printed.',
      );
    }
  }
  await (await driverOf(plan.backend)).checkCreated?.(plan, (message) => log.say(message), said);
}
