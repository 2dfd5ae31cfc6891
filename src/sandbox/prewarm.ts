import { inheritedEnv } from '../base/host-env.ts';
import { sandboxName } from '../model/layout.ts';
import type { Spec } from '../model/spec.ts';
import { detach } from './keeper.ts';
import { planWithPort } from './open.ts';
import type { Site } from './site.ts';
import type { SpareOrder } from './spares.ts';
import { fingerprint } from './spares.ts';
import { type NextJob, nextJobOf } from './standby.ts';
import { placeOfWork } from './summary.ts';

/** The turn that has just ended, as the pattern for the next. */
export interface Pattern extends Pick<SpareOrder, 'slot' | 'follows' | 'about'> {
  spec: Spec;
  job: NextJob;
  /** What else must stay the same, besides the plan. */
  stamp: string;
}

/** Has a keeper make a fresh sandbox for the next task, and start its executor. */
export async function orderSpare(site: Site, { spec, job, stamp, slot, follows, about }: Pattern): Promise<void> {
  const { settings, workspace } = site;
  const { plan, port } = await planWithPort(site, spec, sandboxName(settings.prefix, undefined));
  port?.close();
  const keeper = await detach<SpareOrder>(['_spare'], inheritedEnv());
  await keeper.begin({
    ...{ plan, slot, follows, stateDir: settings.stateDir, worktree: workspace?.worktree, lifeMs: settings.prewarm },
    fingerprint: fingerprint(plan, stamp),
    // Some of its paths lie in the sandbox's own folder.
    job: JSON.parse(JSON.stringify(nextJobOf(job)).replaceAll(follows, plan.name)),
    about: { ...about, ...placeOfWork(workspace, settings) },
  });
}
