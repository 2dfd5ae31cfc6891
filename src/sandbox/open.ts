import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import type { GatePort } from '../gate/port.ts';
import { openPort } from '../gate/port.ts';
import { LeaseHandle } from '../lease/handle.ts';
import { readLease } from '../lease/lease.ts';
import { takeLease } from '../lease/owner.ts';
import type { Plan } from '../model/plan.ts';
import { PLAN_FORMAT, secretsIn } from '../model/plan.ts';
import { valuesOf } from '../model/secrets.ts';
import type { Spec } from '../model/spec.ts';
import { prepareWorktree } from './checkpoint.ts';
import { createSandbox } from './create.ts';
import { attachmentRequest, type Ground, planSandbox } from './plan.ts';
import { Sandbox } from './sandbox.ts';
import { claimSpare, dismissSpares } from './spares.ts';
import type { Summary } from './summary.ts';
import { keepSummary, placeOfWork } from './summary.ts';

export interface Opening {
  name: string;
  /** What `ps` and `logs --list` say of it. */
  about: Pick<Summary, 'kind' | 'task' | 'label' | 'user' | 'tool'>;
  taskId?: string;
  /** The agent's folder, which the lease keeps every other sandbox out of. */
  agentFolder?: string;
  /** If set, a spare will do that was made from the same plan, and for which this was the same. */
  spareStamp?: string;
  /** It gets a checkpoint before and after, so that it can be undone. */
  isTurn?: boolean;
  /** Called once the lease is on disk, and before anything is made. */
  onLeased?(): unknown;
}

/** The plan, with the port of the host that it names, if it needs one for its channel or for services. */
export async function planWithPort(site: Ground, spec: Spec, name: string): Promise<{ plan: Plan; port?: GatePort }> {
  const plan = planSandbox(site, spec, name);
  if (!plan.guest.channel && !site.services) return { plan };
  const port = await openPort(plan.runDir);
  return { plan: planSandbox(site, spec, name, port.number), port };
}

/**
 * The one way up: plan, lease, services, create. This process owns the sandbox, which goes at `close`, or else when the
 * process ends, however it ends.
 */
export async function openSandbox(site: Ground, spec: Spec, opening: Opening, log: Log): Promise<Sandbox> {
  const { settings, backend, workspace, services } = site;
  const { name, about, taskId, agentFolder, spareStamp } = opening;
  const { plan: wanted, port } = await planWithPort(site, spec, name);
  log.secrets.hide(...valuesOf(secretsIn(wanted)));

  const details = { taskId, stateFolder: agentFolder, logFile: log.file };
  const spare = spareStamp ? await claimSpare(settings.stateDir, wanted, spareStamp, details) : undefined;
  const kind = about.kind === 'box' || about.kind === 'app' ? 'box' : 'task';
  const { lease, close } =
    spare ?? (await takeLease(settings.stateDir, { ...details, name, kind, worktree: workspace?.worktree }));
  dismissSpares(settings.stateDir, agentFolder);
  log.note(`the ${about.kind} runs in ${spare ? 'prewarmed ' : ''}sandbox ${lease.name} on ${backend.name}.`);
  const addToSummary = keepSummary(log.file, {
    ...about,
    name: lease.name,
    backend: backend.name,
    ...placeOfWork(workspace, settings),
  });
  await opening.onLeased?.();
  const prepared = prepareWorktree(site, wanted, opening.isTurn ? { ...about, name: lease.name } : undefined, log);
  const owner = { close, addToSummary, prepared };
  if (spare) return new Sandbox(lease, spare.plan, { ...owner, held: spare.held, worktree: workspace?.worktree });

  const attachment = await services?.start(lease, attachmentRequest(site, name, port?.number), log);
  if (attachment?.gateway) port?.serve(attachment.gateway);
  // Only a service that runs can say what its routes are, and those go into the agent's instructions.
  const plan = attachment ? planSandbox(site, spec, name, port?.number, attachment) : wanted;
  await createSandbox(lease, plan, log);
  return new Sandbox(lease, plan, { ...owner, worktree: workspace?.worktree, variables: attachment?.secrets });
}

/** Joins a sandbox that another process owns. */
export function attachSandbox(stateDir: string, name: string): Sandbox {
  const lease = new LeaseHandle(stateDir, name);
  const { plan, worktree, closing } = readLease(stateDir, name) ?? {};
  if (!plan || closing) throw lease.removed();
  if (plan.format === PLAN_FORMAT) return new Sandbox(lease, plan, { worktree });
  const what = `sandbox ${name} was made by another release of agor-sandbox, so no command can start in it.`;
  throw new Failure(Exit.refused, what, 'Stop it, and create it again. Its worktree is kept.');
}
