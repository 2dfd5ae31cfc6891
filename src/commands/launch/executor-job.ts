import { writeFileSync } from 'node:fs';
import { executorInput, guestVariables, shellVariables } from '../../agor/payload-env.ts';
import { withPlaceholders } from '../../agor/payload-secrets.ts';
import type { Task } from '../../agor/task.ts';
import { giveInstructions } from '../../agor/tools/instructions.ts';
import { startsOpenCode } from '../../agor/tools/tools.ts';
import { isThisHost, urlHostPort } from '../../base/hosts.ts';
import type { Log } from '../../base/log.ts';
import type { PublishedPort } from '../../gate/publish.ts';
import type { Forward, Job } from '../../guest/job.ts';
import { briefingOf } from '../../sandbox/briefing.ts';
import { guestGit } from '../../sandbox/guest-git.ts';
import { contextFile } from '../../sandbox/layout.ts';
import type { SandboxPlan } from '../../sandbox/plan.ts';
import { type HostFindings, planExecutor } from './plan.ts';

/** What only a real run has. */
export interface Opened {
  sandbox: SandboxPlan;
  /** Those of the host services. */
  tokens: Record<string, string>;
  ports: PublishedPort[];
  /** The command that brings OpenCode's conversation in from another state folder. */
  handover?: string[];
}

/** Where the gate is the only way, it dials from this process. A daemon that has just answered that needs no probe. */
function withoutNeedlessProbe(forwards: Forward[], task: Task, { backend, session }: HostFindings): Forward[] {
  if (!task.daemonUrl || !task.sessionId || !session || backend.driver.channel === 'port') return forwards;
  const daemon = urlHostPort(task.daemonUrl);
  const isDaemon = ({ host, port }: Forward) => isThisHost(host) && host === daemon.host && port === daemon.port;
  return forwards.map((forward) => (isDaemon(forward) ? { ...forward, probe: undefined } : forward));
}

/** Completes the executor's job with what comes from git, the daemon, USAi and the user's own files. */
export async function executorJob(
  task: Task,
  findings: HostFindings,
  { sandbox, tokens, ports, handover }: Opened,
  log: Log,
) {
  const { settings, backend, workspace, session, state, git } = findings;
  const plan = planExecutor(task, findings, sandbox);
  const { runDir } = sandbox;
  const briefing = briefingOf(sandbox, settings, ports);
  writeFileSync(contextFile(runDir), briefing);
  const { links, binds } = await giveInstructions(
    { tool: task.tool, state, runDir, briefing },
    settings,
    backend.hidesFolders,
  );
  const openCode = startsOpenCode(task) ? await import('../../agor/tools/opencode.ts') : undefined;
  const key = backend.configuresOpenCode ? undefined : backend.key;
  const provider =
    key === undefined ? {} : await openCode?.usaiProvider(settings, key, session, (message) => log.say(message));
  const { homeFiles, env: gitEnv } = guestGit(git, workspace, settings);
  const env = {
    ...plan.job.env,
    ...gitEnv,
    ...openCode?.openCodeEnv(provider ?? {}, contextFile(runDir)),
    AGOR_SANDBOX_CONTEXT: contextFile(runDir),
  };
  // What a user saved in Agor outranks the operator's variables, and the daemon's own do not.
  const operators = Object.keys(findings.variables).filter((name) => !task.userVariables.includes(name));
  const given = guestVariables(task, [...Object.keys({ ...env, ...tokens }), ...operators], process.env);
  const { variables, secrets: fromPayload } = withPlaceholders(given, settings, git?.remote, (message) =>
    log.say(message),
  );
  // OpenCode's shell is a child of its server, which never sees the payload, so the user's variables go ahead of it.
  const secrets = { ...findings.variables, ...(openCode && shellVariables(variables)), ...tokens };
  const check = openCode?.conversationCheck(session, plan.job.cwd ?? '/', handover);
  const job: Job = {
    ...plan.job,
    env,
    forwards: withoutNeedlessProbe(plan.job.forwards, task, findings),
    links: [...plan.job.links, ...links],
    homeFiles: [...(plan.job.homeFiles ?? []), ...homeFiles],
    sidecars: plan.job.sidecars.map((sidecar) => ({ ...sidecar, ...check })),
  };
  return { plan: { ...plan, job }, input: executorInput(task, variables), secrets, fromPayload, binds };
}
