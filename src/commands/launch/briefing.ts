import { executorInput, guestVariables, shellVariables } from '../../agor/payload-env.ts';
import type { Task } from '../../agor/task.ts';
import { startsOpenCode } from '../../agor/tools/tools.ts';
import type { Log } from '../../base/log.ts';
import { guestGit } from '../../sandbox/guest-git.ts';
import type { JobPlan } from '../../sandbox/job-plan.ts';
import type { Settings } from '../../settings/settings.ts';
import type { HostGit } from '../../workspace/host-git.ts';
import type { HostFindings } from './plan.ts';

/** What the guest is told besides the plan. It comes from git, the daemon and USAi, which a dry run does not ask. */
export interface Briefing {
  job: JobPlan;
  /** The executor's stdin. It stays in memory. */
  input: string;
  secrets: Record<string, string>;
}

export async function brief(
  task: Task,
  settings: Settings,
  facts: HostFindings & { git: HostGit },
  plan: JobPlan,
  tokens: Record<string, string>,
  handover: string[] | undefined,
  log: Log,
): Promise<Briefing> {
  const { backend, workspace, session } = facts;
  const openCode = startsOpenCode(task) ? await import('../../agor/tools/opencode.ts') : undefined;
  const key = backend.configuresOpenCode ? undefined : backend.key;
  const provider =
    key === undefined ? {} : await openCode?.usaiProvider(settings, key, session, (message) => log.say(message));
  const { homeFiles, env: gitEnv } = guestGit(facts.git, workspace, settings);
  const env = {
    ...plan.job.env,
    ...gitEnv,
    ...openCode?.openCodeEnv(provider ?? {}, plan.job.env.AGOR_SANDBOX_CONTEXT),
  };
  const check = openCode?.conversationCheck(session, plan.job.cwd ?? '/', handover);
  const variables = guestVariables(task, Object.keys({ ...env, ...tokens }), process.env);
  return {
    job: {
      ...plan,
      job: { ...plan.job, env, homeFiles, sidecars: plan.job.sidecars.map((sidecar) => ({ ...sidecar, ...check })) },
    },
    input: executorInput(task, variables),
    secrets: { ...(openCode && shellVariables(variables)), ...tokens },
  };
}
