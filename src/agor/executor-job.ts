import { writeFileSync } from 'node:fs';
import { briefingOf } from '../agents/briefing.ts';
import { showHomePaths } from '../agents/folder-home.ts';
import { giveInstructions } from '../agents/instructions.ts';
import { withPlaceholders } from '../agents/keys.ts';
import type { Log } from '../base/log.ts';
import { type HostFindings, planExecutor } from '../commands/launch/plan.ts';
import type { PublishedPort } from '../gate/publish.ts';
import { contextFile } from '../model/layout.ts';
import type { SandboxPlan } from '../model/plan.ts';
import { isThisHost, urlHostPort } from '../net/hosts.ts';
import type { Forward, Job } from '../protocol/job.ts';
import { guestGit } from '../repo/guest-git.ts';
import type { DaemonFilter } from './filter/filter.ts';
import { executorInput, guestVariables } from './payload-env.ts';
import type { Task } from './task.ts';

/** What only a real run has. */
export interface Opened {
  sandbox: SandboxPlan;
  /** Those of the host services. */
  tokens: Record<string, string>;
  ports: PublishedPort[];
  filter: DaemonFilter | undefined;
}

/** The gate dials from this process. A daemon that has just answered that needs no probe. */
function withoutNeedlessProbe(forwards: Forward[], task: Task, { backend, session }: HostFindings): Forward[] {
  if (!task.daemonUrl || !task.sessionId || !session) return forwards;
  const daemon = urlHostPort(task.daemonUrl);
  const isDaemon = ({ host, port }: Forward) => isThisHost(host) && host === daemon.host && port === daemon.port;
  const isAnswered = (forward: Forward) => isDaemon(forward) && (forward.viaGate || backend.driver.channel !== 'port');
  return forwards.map((forward) => (isAnswered(forward) ? { ...forward, probe: undefined } : forward));
}

/** What a user saved in Agor outranks the operator's variables and the host's mirrors, and the daemon's own do not. */
function keptFromPayload(task: Task, { variables, environment }: HostFindings, ours: Record<string, string>): string[] {
  const isDefault = (name: string) => !(name in ours) || environment.defaults.includes(name);
  return Object.keys({ ...variables, ...ours }).filter(
    (name) => !isDefault(name) || !task.userVariables.includes(name),
  );
}

/** Completes the executor's job with what comes from git, the daemon, USAi and the user's own files. */
export async function executorJob(
  task: Task,
  findings: HostFindings,
  { sandbox, tokens, ports, filter }: Opened,
  log: Log,
) {
  const { settings, backend, workspace, openCode, state, git } = findings;
  const plan = planExecutor(task, findings, sandbox);
  const { runDir } = sandbox;
  const briefing = briefingOf(sandbox, settings, ports);
  writeFileSync(contextFile(runDir), briefing);
  if (state) showHomePaths(state, settings);
  const { links, binds } = await giveInstructions(
    { tool: task.tool, state, plan: sandbox, workspace, briefing },
    settings,
    backend.hidesFolders,
  );
  const say = (message: string) => log.say(message);
  const { homeFiles, env: gitEnv } = guestGit(git, workspace, settings);
  const env = {
    ...plan.job.env,
    ...gitEnv,
    ...(await openCode?.settingsEnv(contextFile(runDir), say)),
    AGOR_SANDBOX_CONTEXT: contextFile(runDir),
  };
  const given = guestVariables(task, keptFromPayload(task, findings, { ...env, ...tokens }), process.env);
  const { variables, secrets: fromPayload } = withPlaceholders(given, settings, git.remote);
  const { input, optionLists } = executorInput(filter?.vault.payloadFor(task) ?? task.payload, variables);
  const secrets = { ...findings.variables, ...optionLists, ...openCode?.shellVariables(variables), ...tokens };
  const job: Job = {
    ...plan.job,
    env,
    watchedPorts: ports.map(({ port }) => port),
    forwards: withoutNeedlessProbe(plan.job.forwards, task, findings),
    links: [...plan.job.links, ...links],
    homeFiles: [...(plan.job.homeFiles ?? []), ...homeFiles],
  };
  return { plan: { ...plan, job }, input, secrets, fromPayload, binds };
}
