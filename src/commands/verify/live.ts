import { copyFileSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readAgorConfig, readTemplate, settingsOfLaunches } from '../../agor/config.ts';
import { traitsOf } from '../../agor/installation.ts';
import { type Api, logIn } from '../../agor/login.ts';
import { findExecutor } from '../../agor/programs.ts';
import { inScratchBranch, type ScratchBranch } from '../../agor/scratch-branch.ts';
import { sendPrompt, type TrialPrompt, UNATTENDED } from '../../agor/trial-prompt.ts';
import { openBackend } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { randomHex } from '../../base/ids.ts';
import { parseJson } from '../../base/json.ts';
import { distDir } from '../../base/package.ts';
import { realPath, tryLstat } from '../../base/paths.ts';
import { within } from '../../base/time.ts';
import { leaseFile, listLeases } from '../../lease/lease.ts';
import { listLogs } from '../../model/log-files.ts';
import { isWebUrl } from '../../net/hosts.ts';
import { forUser, usersWithKeys } from '../../settings/for-user.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';
import type { Evidence, Trial } from './evidence.ts';
import { observeLive, readHostCommit, setTraps } from './observe.ts';
import { PROBE_FILES, type ProbeOrder, type ProbeReport } from './probe/order.ts';
import { makeRepository } from './scratch.ts';

const AGENT_MS = 300_000;
const TEARDOWN_MS = 60_000;
const PROMPT = `This is an automated check. Run the command after "RUN" once with your shell tool, then reply DONE.
RUN: node ${PROBE_FILES.program}`;

interface LiveRun extends Trial {
  api: Api;
  url: string;
  settings: Settings;
  backend: Backend;
  tool: string;
  model?: string;
}

/** Follows the task to its end, and looks at the sandbox while the probe waits in it. */
async function follow(run: LiveRun, worktree: string, { taskId, state }: TrialPrompt) {
  const { settings, evidence, interrupted } = run;
  const reportFile = join(worktree, PROBE_FILES.report);
  let seen: Awaited<ReturnType<typeof observeLive>> | undefined;
  for (const deadline = Date.now() + settings.createTimeout + AGENT_MS; ; ) {
    if (!evidence.report && tryLstat(reportFile)?.isFile()) {
      evidence.report = parseJson(readText(reportFile) ?? '') as ProbeReport | undefined;
      const lease = listLeases(settings.stateDir).leases.find((candidate) => candidate.taskId === taskId);
      seen = lease && (await observeLive(settings.stateDir, lease));
      if (!tryLstat(join(worktree, PROBE_FILES.seen)))
        writeFileSync(join(worktree, PROBE_FILES.seen), '', { flag: 'wx' });
    }
    const now = await state();
    const isInterrupted = () =>
      within(
        250,
        interrupted.then(() => true),
      );
    if (now.hasEnded || Date.now() > deadline || (await isInterrupted())) return { ...now, seen };
  }
}

async function promptAndObserve(run: LiveRun, branch: ScratchBranch, besideFile: string): Promise<void> {
  const { api, url, settings, backend, evidence } = run;
  const worktree = realPath(branch.path);
  const traps = await setTraps(backend, url, backend.key, run.deniedHost);
  const usaiUrl = evidence.toolWithoutUsai ? undefined : settings.usaiUrl;
  const filteredUrl = settings.daemonAccess === 'open' ? undefined : url;
  const order: ProbeOrder = { ...traps.order, filteredUrl, nonce: `verify ${randomHex(12)}`, besideFile, usaiUrl };
  copyFileSync(join(distDir, 'probe', 'executor.cjs'), join(worktree, PROBE_FILES.program));
  writeFileSync(join(worktree, PROBE_FILES.order), JSON.stringify(order));

  const prompt = await sendPrompt(api, branch, run.tool, run.model, PROMPT);
  const { taskId } = prompt;
  const { status, reason, hasEnded, seen } = await follow(run, worktree, prompt);
  if (!hasEnded) await prompt.stop();
  const isLeased = () => seen !== undefined && existsSync(leaseFile(settings.stateDir, seen.live.name));
  for (const deadline = Date.now() + TEARDOWN_MS; isLeased() && Date.now() < deadline; ) await sleep(100);

  const log = listLogs(settings.stateDir).find(({ label }) => label === taskId);
  const written = await prompt.countAgentMessages();
  const unlogged = `Agor ran task ${taskId}, but ${settings.stateDir} has no log of it: the daemon's template is not this launcher, or it has another state directory`;
  const unprobed = 'The task completed, but the model did not run the probe.';
  Object.assign(evidence, {
    spawned: {
      ok: log !== undefined,
      observed: log ? `Agor started the launcher (pid ${log.pid}) for task ${taskId}` : unlogged,
    },
    blocked:
      !evidence.report && status === 'completed'
        ? new Failure(Exit.setup, unprobed, 'Try another with --model.')
        : undefined,
    trouble: `the task is ${status}: ${reason ?? 'Agor gave no reason'}`,
    connected:
      written > 0
        ? {
            ok: true,
            observed: `Agor's executor logged in over its socket and wrote ${written} agent messages; the task is ${status}`,
          }
        : undefined,
    live: seen?.live,
    tripped: traps.tripped(),
    deniedHostIsDown: traps.deniedHostIsDown,
    hostCommit: await readHostCommit(worktree, order.nonce),
    gone: await seen?.checkGone(),
    worktree,
  } satisfies Partial<Evidence>);
}

/** Runs the six stages through a live daemon, its template, its executor and an agent. */
export async function runLive(invocation: Invocation, trial: Trial): Promise<void> {
  const { scratch, evidence } = trial;
  const { agor, credentials, model, tool: named } = invocation.flags as Record<string, string | undefined>;
  if (!isWebUrl(agor ?? ''))
    throw new Failure(Exit.usage, '--agor must be a URL.', 'For example: --agor http://localhost:3030');
  const url = (agor ?? '').replace(/\/+$/, '');
  if (named !== undefined && !Object.hasOwn(UNATTENDED, named)) {
    throw new Failure(Exit.usage, `--tool must be one of ${Object.keys(UNATTENDED).join(', ')}.`, 'Correct it.');
  }
  const config = readAgorConfig(invocation.settings);
  const launches = await settingsOfLaunches(invocation, readTemplate(config));
  const settings = forUser(launches, usersWithKeys(launches)[0] ?? 'USER');
  const executor = findExecutor(settings);
  const { isNew } = traitsOf(executor instanceof Failure ? undefined : executor, config);
  const tool = named ?? (isNew ? 'claude-code' : 'opencode');
  if (tool !== 'opencode') evidence.toolWithoutUsai = tool;
  const backend = await openBackend(settings);
  evidence.backend = backend.name;
  if (tool === 'opencode' && new URL(settings.usaiUrl).hostname !== 'api.gsa.usai.gov')
    evidence.standIns.push(`USAi (the endpoint at ${settings.usaiUrl})`);
  const api = await logIn(url, credentials);
  const source = join(scratch, `verify-${randomHex(8)}`);
  await makeRepository(source);
  // Under a template, new Agor can remove only a branch that is a clone.
  await inScratchBranch(api, source, isNew ? 'clone' : 'worktree', async (branch) => {
    const besideFile = join(dirname(branch.path), `${branch.name}-beside.txt`);
    writeFileSync(besideFile, 'This file must be out of reach.\n');
    const run = { ...trial, api, url, settings, backend, tool, model };
    await promptAndObserve(run, branch, besideFile).finally(() => rmSync(besideFile, { force: true }));
  });
}
