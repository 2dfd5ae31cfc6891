import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { linksAlong } from '../base/paths.ts';
import { packageCaches } from '../environment/environment.ts';
import { listLeases } from '../lease/lease.ts';
import { inStateDir } from '../lease/owner.ts';
import type { PublishedPort } from '../model/apps.ts';
import { contextFile } from '../model/layout.ts';
import { takeLock } from '../model/lock.ts';
import { readOnlyMounts } from '../model/mounts.ts';
import type { Plan } from '../model/plan.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import type { GuestPart } from '../sandbox/job-plan.ts';
import type { JobSpec } from '../sandbox/job-types.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Site } from '../sandbox/site.ts';
import type { Settings } from '../settings/settings.ts';
import { briefingOf } from './briefing.ts';
import {
  agentFolder,
  branchLock,
  compileCache,
  homeFolder,
  leaseHolding,
  PACKAGES,
  prepareState,
  STATE_PARTS,
  stateMounts,
  stateVariables,
} from './folder.ts';
import { showHomePaths } from './folder-home.ts';
import { giveInstructions } from './instructions.ts';
import type { Program } from './program.ts';
import { ownCallsOf, TOOLS } from './tools.ts';
import { translatorOf } from './usai/handler.ts';

const GUEST_BIN = '~/.agor-sandbox/bin';

export interface AgentRequest {
  /** Agor's name for it. */
  tool?: string;
  /** Whose folder it gets. With no user it has none, and keeps nothing. */
  user?: string;
  /** To mount, and to put on the guest's PATH. */
  program?: Program & { name: string };
  /** The APIs that USAi stands in for. */
  vendors: string[];
  /** It shares the home of a box with other commands, which do not have its folder. */
  isInBox?: boolean;
  /** Readies the folder, in place of the plain layout. The branch's lock is held. */
  layOut?(folder: string): void;
}

/** Plain data, with no secret. */
export type AgentPart = Pick<JobSpec, 'guest' | 'binds'>;

/** An agent's part in one sandbox, whether Agor or a shell starts it. */
export interface Agent {
  folder?: string;
  /** Another sandbox has this user's first folder. */
  isSecond: boolean;
  spec: Spec;
  /** To call once a lease names the folder. Until then no folder has changed, and none can be chosen in this branch. */
  onLeased(): void;
  /** Writes its briefing and the copies of its user's settings, and returns its part of the job. */
  job(sandbox: Sandbox, ports: PublishedPort[]): Promise<AgentPart>;
}

/** The user's first folder that no sandbox has. It is their only one until they run two agents at once. */
async function reserveFolder({ stateDir, dryRun }: Settings, user: string, worktree: string) {
  const release = dryRun ? undefined : await inStateDir(stateDir, () => takeLock(stateDir, branchLock(worktree)));
  const leases = dryRun ? [] : listLeases(stateDir).leases;
  let index = 0;
  while (leaseHolding(leases, agentFolder(stateDir, user, worktree, index))) index++;
  return { folder: agentFolder(stateDir, user, worktree, index), index, release, user, worktree };
}

function inFolder(folder: string, { hasFastMounts, guest }: Plan, isInBox = false): GuestPart {
  if (isInBox) return { env: stateVariables(folder) };
  const caches = packageCaches(join(folder, PACKAGES));
  return {
    // A backend that names no home has its image's, and the guest launcher then moves into ours.
    lastingHome: guest.env.HOME ?? homeFolder(folder),
    // Through a VM's mount, writing Node's cache holds up the exit for minutes.
    env: { ...stateVariables(folder), ...(hasFastMounts && compileCache(folder)), ...caches.env },
    links: [
      ...caches.links,
      // Gemini and Puppeteer look in the home folder, whatever the variables say.
      { path: '~/.gemini', target: join(folder, STATE_PARTS.gemini) },
      { path: '~/.cache', target: join(folder, STATE_PARTS.cache) },
    ],
  };
}

export async function prepareAgent({ settings, workspace }: Site, request: AgentRequest): Promise<Agent> {
  const { tool, user, program, vendors, isInBox, layOut } = request;
  const { hosts = [], env, translated } = TOOLS.get(tool) ?? {};
  const reserved =
    workspace && user !== undefined ? await reserveFolder(settings, user, workspace.worktree) : undefined;
  const folder = reserved?.folder;
  const isSecond = (reserved?.index ?? 0) > 0;
  const paths = program?.paths ?? [];
  return {
    folder,
    isSecond,
    spec: {
      mounts: [
        ...(folder ? stateMounts(folder).filter(({ isHome }) => !isHome || !isInBox) : []),
        ...readOnlyMounts(paths),
      ],
      links: paths.flatMap(linksAlong),
      allow: hosts.filter((host) => !vendors.includes(host)).map((host) => ({ host })),
      vendors,
      trusted: [["the agent's program", program?.file]],
    },

    onLeased() {
      if (!reserved) return;
      if (layOut) layOut(reserved.folder);
      else prepareState(settings.stateDir, reserved.folder, reserved.user, reserved.worktree);
      reserved.release?.();
    },

    async job(sandbox, ports) {
      const { plan } = sandbox;
      const briefing = briefingOf(plan, settings, ports, isSecond);
      writeFileSync(contextFile(plan.runDir), briefing);
      if (folder) showHomePaths(folder, settings);
      const { links, binds } = await giveInstructions({ tool, state: folder, plan, workspace, briefing }, settings);
      const onPath = program && {
        path: [GUEST_BIN],
        links: [{ path: `${GUEST_BIN}/${program.name}`, target: plan.copies[program.file] ?? program.file }],
      };
      const own = { ...env, ...(plan.gate.usai && translated?.env), AGOR_SANDBOX_CONTEXT: contextFile(plan.runDir) };
      const guest = combine<GuestPart>(folder ? inFolder(folder, plan, isInBox) : {}, onPath, { env: own, links });
      return { guest, binds };
    },
  };
}

/** What the gate does for a command that may be an agent, or start one. `name` is a tool's or a program's. */
export function gatePartOf(sandbox: Sandbox, name: string | undefined): JobSpec {
  return { handlers: translatorOf(sandbox), quiet: ownCallsOf(name) };
}
