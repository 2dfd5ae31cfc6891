import { type AgentPart, gatePartOf } from '../agents/agent.ts';
import { SECOND_AGENT, SHELL_AGENTS, shellAgent, shellCommand } from '../agents/shell.ts';
import type { Say } from '../base/output.ts';
import { identify, isAlive } from '../base/processes.ts';
import { combine } from '../model/spec.ts';
import type { JobSpec } from '../sandbox/job-types.ts';
import { planSandbox } from '../sandbox/plan.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Invocation } from '../settings/settings.ts';
import type { Entered } from './enter.ts';
import { type BoxSite, examineFolder } from './site.ts';

/* An agent as one command of a box. It is set up as for `run`: when the box is made, or else for that command alone. */

function notAmong<T extends { path: string }>(wanted: T[], there: T[]): T[] {
  return wanted.filter(({ path }) => !there.some((each) => each.path === path));
}

/** Mounts its program and its folder in this one job, so that the box's other commands see no login. */
async function setUpNow(site: BoxSite, sandbox: Sandbox, program: string, say: Say): Promise<AgentPart> {
  const { plan, lease } = sandbox;
  const agent = await shellAgent(site, program, true);
  const { folder = '' } = agent;
  const wanted = planSandbox({ ...site, services: undefined }, combine(site.spec, agent.spec), plan.name);
  await lease.whileOpen((record, save) => {
    const others = (record.lent ?? []).filter(({ owner }) => isAlive(owner));
    record.lent = [...others, { folder, owner: identify(process.pid) }];
    save();
  });
  agent.onLeased();
  if (agent.isSecond) say(SECOND_AGENT);
  return combine<AgentPart>(
    {
      binds: notAmong(wanted.mounts, plan.mounts),
      guest: { links: notAmong(wanted.guest.links, plan.guest.links), homeFiles: agent.spec.homeFiles },
    },
    await agent.job(sandbox, []),
  );
}

/** The command as it is run in a box or a task, with its part of the job. */
export async function commandIn(
  { sandbox, madeWith, agent }: Entered,
  command: string[],
  { loadWith }: Invocation,
  say: Say,
): Promise<JobSpec & { command: string[] }> {
  const [program = ''] = command;
  const { plan, stateDir, worktree } = sandbox;
  if (!SHELL_AGENTS.includes(program) || !madeWith || !worktree || plan.guard?.isApp)
    return { ...gatePartOf(sandbox, program), command };
  const flags = [...Object.values(madeWith).flat(), '--state-dir', stateDir, '--config', '/dev/null', '--no-dry-run'];
  const site = await examineFolder((await loadWith(flags, process.env)).settings, worktree, say);
  const own = await shellCommand(site, sandbox, command);
  if (agent?.program === program) return { ...agent.part, ...own };
  if (plan.takesBinds) return { ...(await setUpNow(site, sandbox, program, say)), ...own };
  say(
    `this box has only the ${program} of its image, if any. For yours, with its settings, create a box with --agent ${program}.`,
  );
  return own;
}
