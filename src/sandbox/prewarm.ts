import { inheritedEnv } from '../base/host-env.ts';
import { sandboxName } from '../model/layout.ts';
import { isCreatedAhead } from '../model/plan.ts';
import type { Spec } from '../model/spec.ts';
import { detach } from './keeper.ts';
import { planWithPort } from './open.ts';
import type { Site } from './site.ts';
import type { SpareOrder } from './spares.ts';
import { fingerprint } from './spares.ts';

/** Has a keeper make a fresh sandbox for the next task with this spec. A newer spare for a `slot` replaces an older one. */
export async function orderSpare(site: Site, spec: Spec, slot: string): Promise<void> {
  const { stateDir, prefix, prewarm } = site.settings;
  const { plan, port } = await planWithPort(site, spec, sandboxName(prefix, undefined));
  port?.close();
  if (!isCreatedAhead(plan)) return;
  const keeper = await detach<SpareOrder>(['_spare'], inheritedEnv());
  const worktree = site.workspace?.worktree;
  await keeper.begin({ stateDir, plan, worktree, slot, fingerprint: fingerprint(plan), lifeMs: prewarm });
}
