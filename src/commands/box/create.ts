import { Exit, Failure } from '../../base/failure.ts';
import { warn } from '../../base/output.ts';
import { onStopSignal, signalExitCode } from '../../base/signals.ts';
import { admit, freeSlots, labelled, limitReached } from '../../boxes/admission.ts';
import { reportStop, stopBox, untilQuiet } from '../../boxes/end.ts';
import { findBox, untilStarted } from '../../boxes/find.ts';
import { boxSpec, requireKey } from '../../boxes/site.ts';
import { listRuns } from '../../boxes/store/runs.ts';
import { describePort } from '../../gate/publish.ts';
import { planSandbox } from '../../sandbox/plan.ts';
import type { Invocation } from '../../settings/settings.ts';
import { checkLabel, textFlag } from '../flags.ts';
import { withProgress } from './progress.ts';
import { printPreview, printWarnings, readRequest } from './request.ts';
import { answer } from './text.ts';
import { boxView } from './views.ts';

export async function create(call: Invocation): Promise<number> {
  const { settings } = call;
  const { stateDir } = settings;
  const label = textFlag(call, 'label');
  if (label !== undefined) checkLabel(label);
  const request = await readRequest(call);
  const { site, maxActive } = request;
  const draft = request.draft(label);
  // The keeper plans again. This is so that a refusal comes before anything exists.
  const plan = planSandbox(site, await boxSpec(site), draft.sandbox);
  if (settings.dryRun) {
    const admission = freeSlots(stateDir, maxActive) > 0 ? ('start' as const) : ('refuse' as const);
    const previews = labelled(stateDir, [draft]).map((box) => ({ label: box.label, admission, plan }));
    return printPreview(site, previews, []);
  }
  await requireKey(site);
  printWarnings(site);

  const signalled = new Promise<NodeJS.Signals>(onStopSignal);
  await admit(request.caller, [draft], (free) => {
    if (free === 0) throw limitReached(maxActive);
  });
  const stage = () =>
    listRuns(stateDir, draft.id).found.length > 0 ? 'Running --setup' : `Starting a box on ${draft.backend}`;
  const first = await withProgress(stage, Promise.race([signalled, untilStarted(stateDir, draft.id)]));
  const box = findBox(stateDir, draft.id);
  if (typeof first === 'string') {
    // Nobody has been told its id, so nobody would stop it.
    reportStop(stateDir, await stopBox(stateDir, box));
    return signalExitCode(first);
  }
  for (const notice of [...(box.notices ?? []), ...(box.ports ?? []).map(describePort)]) warn(notice);
  if (box.startedAt) {
    answer(settings, { box: boxView(box) }, box.id);
    return 0;
  }
  reportStop(stateDir, await untilQuiet(stateDir, box));
  const stopped = { exitCode: Exit.sandbox, what: `${box.id} was stopped while it was starting.`, fix: 'Try again.' };
  const { exitCode, what, fix } = box.ending?.failure ?? stopped;
  throw new Failure(exitCode, what, fix);
}
