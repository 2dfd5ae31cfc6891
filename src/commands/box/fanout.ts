import { Exit, Failure } from '../../base/failure.ts';
import { print, warn } from '../../base/output.ts';
import { onStopSignal, signalExitCode } from '../../base/signals.ts';
import { shown } from '../../base/table.ts';
import { admit, type Caller, type Draft, freeSlots, labelled } from '../../boxes/admission.ts';
import { findPlan, untilStarted } from '../../boxes/find.ts';
import { boxSpec, requireKey } from '../../boxes/site.ts';
import { newId, now } from '../../boxes/store/ids.ts';
import { type FanoutPlan, writePlan } from '../../boxes/store/plans.ts';
import {
  addArguments,
  addWorktrees,
  branchFor,
  futureWorkspace,
  readSource,
  removeWorktrees,
  type Source,
} from '../../boxes/worktrees.ts';
import { describePort } from '../../gate/publish.ts';
import { planSandbox } from '../../sandbox/plan.ts';
import type { Invocation } from '../../settings/settings.ts';
import { checkLabel, durationFlag, numberFlag, textFlag } from '../flags.ts';
import { planText, readItems } from './plan-view.ts';
import { nothingToWaitFor, showPlan, waitForPlan } from './plans.ts';
import { withProgress } from './progress.ts';
import { type PlannedBox, printPreview, printWarnings, readRequest } from './request.ts';

const MOST_BOXES = 100;

/** One for each box. Undefined leaves the label to be chosen. */
function readLabels(call: Invocation): (string | undefined)[] {
  const labels = textFlag(call, 'labels')
    ?.split(',')
    .map((label) => checkLabel(label.trim()));
  const count = numberFlag(call, 'count', 1, MOST_BOXES) ?? labels?.length;
  if (count === undefined || count > MOST_BOXES) {
    const fix = 'Give --count N, or reread a plan with --request-id ID.';
    throw new Failure(Exit.usage, `a fanout needs a count from 1 to ${MOST_BOXES}.`, fix);
  }
  if (labels && labels.length !== count) {
    throw new Failure(Exit.usage, `--count is ${count}, but --labels has ${labels.length}.`, 'Give one for each box.');
  }
  const twice = labels?.find((label, index) => labels.indexOf(label) !== index);
  if (twice) throw new Failure(Exit.usage, `--labels has "${shown(twice)}" twice.`, 'Give each box its own.');
  return labels ?? Array.from({ length: count });
}

async function reread({ settings, flags, words, rest }: Invocation, id: string): Promise<number> {
  if (
    words.length + rest.length > 0 ||
    Object.keys(flags).some((flag) => !['request-id', 'wait', 'count'].includes(flag))
  ) {
    const what = '--request-id rereads a plan, and cannot change it.';
    throw new Failure(Exit.usage, what, 'Give it alone or with --wait, or drop it to start a new fanout.');
  }
  const plan = findPlan(settings.stateDir, id);
  return flags.wait ? waitForPlan(settings, plan) : showPlan(settings, plan).code;
}

/** A signal in here leaves either the whole plan or nothing. */
async function launchPlan(caller: Caller, source: Source, plan: FanoutPlan, drafts: Draft[]): Promise<void> {
  const { stateDir } = caller.settings;
  let signal: NodeJS.Signals | undefined;
  let isAccepted = false;
  const stopListening = onStopSignal((name) => {
    signal = name;
  });
  await addWorktrees(stateDir, source, drafts, () => signal === undefined);
  if (signal) throw new Failure(signalExitCode(signal), 'the fanout was interrupted.', 'No box or worktree was made.');
  await admit(caller, drafts, () => {
    writePlan(stateDir, plan);
    isAccepted = true;
  }).finally(() => (isAccepted ? undefined : removeWorktrees(source, drafts)));
  stopListening();
  if (signal)
    throw new Failure(
      signalExitCode(signal),
      `${plan.id} had already begun.`,
      `To end it, run "agor-sandbox box plans cancel ${plan.id}".`,
    );
}

/** Waits until the admitted boxes are up, so that the exit code tells whether they are. */
async function reportStart({ settings, flags }: Invocation, plan: FanoutPlan): Promise<number> {
  const { stateDir, json } = settings;
  const { found } = readItems(stateDir, plan);
  if (!json) print(planText(plan, found) + (flags.wait ? '\n' : ''));
  if (flags.wait) return waitForPlan(settings, plan);
  const starting = found.flatMap(({ box }) => (box.admittedAt ? untilStarted(stateDir, box.id) : []));
  const boxes = await withProgress(() => `Starting ${starting.length} boxes`, Promise.all(starting));
  for (const notice of new Set(boxes.flatMap(({ notices = [] }) => notices))) warn(notice);
  for (const { label, ports = [] } of boxes) for (const port of ports) warn(`${label}: ${describePort(port)}`);
  if (json) showPlan(settings, plan);
  let code = 0;
  for (const { id, ending: { failure } = {} } of boxes) {
    if (failure) warn(`${id}: ${failure.what} ${failure.fix}`);
    code ||= failure?.exitCode ?? 0;
  }
  return code;
}

export async function fanout(call: Invocation): Promise<number> {
  const { settings, flags, rest: command } = call;
  const { stateDir } = settings;
  const requestId = textFlag(call, 'request-id');
  if (requestId !== undefined) return reread(call, requestId);
  const labels = readLabels(call);
  const timeoutMs = durationFlag(call, 'timeout');
  if (command.length === 0 && flags.wait) throw nothingToWaitFor();
  if (command.length === 0 && timeoutMs) {
    throw new Failure(Exit.usage, '--timeout limits a command, and none is given.', "For a box's life, use --ttl.");
  }
  const { site, caller, directory, maxActive, draft } = await readRequest(call);
  const spec = await boxSpec(site);
  const source = await readSource(stateDir, site.workspace, textFlag(call, 'base'));
  const planId = newId('plan');
  const drafts = labels.map(draft).map((box): Draft => {
    const work = command.length > 0 ? { runId: newId('run'), command, timeoutMs } : undefined;
    return {
      ...box,
      directory: futureWorkspace(source, box.id).worktree,
      branch: branchFor(box.id, box.label),
      planId,
      work,
    };
  });
  // Planned for a real run too, so that a refusal comes before anything exists.
  const free = freeSlots(stateDir, maxActive);
  const previews = labelled(stateDir, drafts).map(
    ({ id, branch, label, sandbox }, index): PlannedBox => ({
      label,
      admission: index < free ? 'start' : 'queue',
      plan: planSandbox({ ...site, workspace: futureWorkspace(source, id) }, spec, sandbox),
      before: [['git', ...addArguments(source, { id, branch })]],
    }),
  );
  if (settings.dryRun) return printPreview(site, previews, command);
  await requireKey(site);
  printWarnings(site);

  const boxIds = drafts.map(({ id }) => id);
  const plan: FanoutPlan = {
    version: 1,
    id: planId,
    directory,
    base: source.base,
    command,
    maxActive,
    boxIds,
    createdAt: now(),
  };
  await launchPlan(caller, source, plan, drafts);
  return reportStart(call, plan);
}
