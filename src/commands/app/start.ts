import { Exit, Failure } from '../../base/failure.ts';
import { printable, warn, writeAll } from '../../base/output.ts';
import { formatDuration } from '../../base/time.ts';
import { waitFor } from '../../base/wait.ts';
import { admit, type Draft } from '../../boxes/admission.ts';
import { appLabel, findApp } from '../../boxes/app.ts';
import { reportStop, untilQuiet } from '../../boxes/end.ts';
import { findBox, untilStarted } from '../../boxes/find.ts';
import { boxSpec, requireKey } from '../../boxes/site.ts';
import { type Box, isOver } from '../../boxes/store/boxes.ts';
import { storeFolder } from '../../boxes/store/folders.ts';
import { newId } from '../../boxes/store/ids.ts';
import { requireFree } from '../../gate/publish.ts';
import { planSandbox } from '../../sandbox/plan.ts';
import type { Published } from '../../settings/development-options.ts';
import type { Invocation } from '../../settings/settings.ts';
import { withProgress } from '../box/progress.ts';
import { printPreview, printWarnings, readRequest } from '../box/request.ts';
import { durationFlag } from '../flags.ts';
import { endApp, lastLines, printApp, runOf } from './live.ts';

const DEFAULT_WAIT_MS = 120_000;
const LINES_SHOWN = 20;

/** The ports of the settings file are for every sandbox, and this app may listen at none of them. */
function namedPorts({ settings }: Invocation): Published[] {
  const isNamed = settings.sources.some(({ setting, from }) => setting === 'publish' && from === 'flag');
  return isNamed ? settings.publish : [];
}

function listens({ ports = [] }: Box, wanted: Published[]): boolean {
  return ports.length > 0 && wanted.every(({ port }) => ports.some((each) => each.port === port));
}

async function untilUp(stateDir: string, id: string, wanted: Published[], waitMs: number): Promise<Box> {
  await untilStarted(stateDir, id);
  const deadline = Date.now() + waitMs;
  return waitFor(storeFolder(stateDir, 'live'), () => {
    const app = findBox(stateDir, id);
    if (isOver(app)) return app;
    return app.state === 'running' && (listens(app, wanted) || Date.now() > deadline) ? app : undefined;
  });
}

function whyOver(stateDir: string, app: Box): Failure {
  const { failure } = app.ending ?? {};
  if (failure) return new Failure(failure.exitCode, failure.what, failure.fix);
  const run = runOf(stateDir, app);
  if (run) writeAll(2, printable(lastLines(stateDir, run, LINES_SHOWN).replaceAll('\r', '')));
  const how = run?.exitStatus === undefined ? 'was stopped' : `exited with code ${run.exitStatus}`;
  const fix =
    run?.exitStatus === 0
      ? 'Give a command that stays in the foreground.'
      : (run?.reason ?? '"agor-sandbox app logs" has all of its output.');
  return new Failure(Exit.sandbox, `the app ${how} before it listened.`, fix);
}

export async function start(call: Invocation): Promise<number> {
  const { stateDir, dryRun } = call.settings;
  const waitMs = durationFlag(call, 'wait') ?? DEFAULT_WAIT_MS;
  const { site, caller, directory, ...request } = await readRequest(call, true);
  const label = appLabel(directory);
  const draft: Draft = { ...request.draft(label), isApp: true, work: { runId: newId('run'), command: call.rest } };
  // The keeper plans again. This is so that a refusal leaves the running app alone.
  const plan = planSandbox(site, await boxSpec(site), draft.sandbox);
  if (dryRun) return printPreview(site, [{ label, admission: 'start', plan }], call.rest);
  await requireKey(site);
  printWarnings(site);

  const earlier = findApp(stateDir, directory);
  if (earlier && !earlier.endedAt) reportStop(stateDir, await endApp(stateDir, earlier));
  const wanted = namedPorts(call);
  // With another port, a link to this one would show some other branch's app.
  await requireFree(wanted);
  await admit(caller, [draft], () => {});
  const app = await withProgress(() => 'Starting the app', untilUp(stateDir, draft.id, wanted, waitMs));
  if (isOver(app)) throw whyOver(stateDir, await untilQuiet(stateDir, app));
  if (!listens(app, wanted)) {
    const where = wanted.length > 0 ? ` at ${wanted.map(({ port }) => port).join(' and ')}` : '';
    warn(`warning: after ${formatDuration(waitMs)} the app does not listen${where}. See "agor-sandbox app logs".`);
  }
  printApp(call, app);
  return 0;
}
