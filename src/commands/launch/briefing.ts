import type { Payload } from '../../agor/payload.ts';
import { guestVariables, shellVariables } from '../../agor/payload-env.ts';
import { conversationCheck, openCodeEnv, usaiProvider } from '../../agor/tools/opencode.ts';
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
  payload: Payload,
  settings: Settings,
  facts: HostFindings & { git: HostGit },
  plan: JobPlan,
  tokens: Record<string, string>,
  handover: string[] | undefined,
  log: Log,
): Promise<Briefing> {
  const { backend, workspace, session } = facts;
  const withOpenCode = startsOpenCode(payload);
  const key = withOpenCode && !backend.configuresOpenCode ? backend.key : undefined;
  const provider = key === undefined ? {} : await usaiProvider(settings, key, session, (message) => log.say(message));
  const { homeFiles, env: gitEnv } = guestGit(facts.git, workspace, settings);
  const env = {
    ...plan.job.env,
    ...gitEnv,
    ...(withOpenCode && openCodeEnv(provider, plan.job.env.AGOR_SANDBOX_CONTEXT)),
  };
  const check = conversationCheck(session, plan.job.cwd ?? '/', handover);
  const variables = guestVariables(payload, Object.keys({ ...env, ...tokens }), process.env);
  return {
    job: {
      ...plan,
      job: { ...plan.job, env, homeFiles, sidecars: plan.job.sidecars.map((sidecar) => ({ ...sidecar, ...check })) },
    },
    input: JSON.stringify(payload.env ? { ...payload, env: variables } : payload),
    secrets: { ...(withOpenCode && shellVariables(variables)), ...tokens },
  };
}
