import { type Agent, gatePartOf } from '../agents/agent.ts';
import { withPlaceholders } from '../agents/keys.ts';
import type { Log } from '../base/log.ts';
import { describePort } from '../gate/publish.ts';
import { appPorts } from '../model/apps.ts';
import { contextFile } from '../model/layout.ts';
import type { Plan } from '../model/plan.ts';
import type { Endpoint } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import { isThisHost, urlHostPort } from '../net/hosts.ts';
import type { JobOptions, JobSpec } from '../sandbox/job-types.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { planExecutor } from './executor-plan.ts';
import { daemonFilter } from './filter/filter.ts';
import { loadingOf, wantsSpares } from './next-turn.ts';
import type { Notices } from './notices.ts';
import { executorInput, guestVariables } from './payload-env.ts';
import type { PermissionPrompts } from './permission.ts';
import { secretsOf } from './task.ts';
import type { Turn } from './turn.ts';
import type { UserName } from './user-name.ts';

/** The gate dials from this process. A daemon that has just answered that needs no probe. */
function probesOf({ task, session }: Turn, { guest }: Plan): Endpoint[] {
  const answered = task.daemonUrl && task.sessionId && session ? urlHostPort(task.daemonUrl) : undefined;
  const isAnswered = ({ host, port, viaGate }: Endpoint) =>
    isThisHost(host) && host === answered?.host && port === answered.port && (viaGate || !guest.channel);
  return guest.forwards.filter((forward) => forward.probe && !isAnswered(forward));
}

/** What a user saved in Agor outranks the operator's variables and the host's mirrors, and the daemon's own do not. */
function keptFromPayload({ task, variables, defaults }: Turn, ours: Record<string, string>): string[] {
  const isDefault = (name: string) => !(name in ours) || defaults.includes(name);
  return Object.keys({ ...variables, ...ours }).filter(
    (name) => !isDefault(name) || !task.userVariables.includes(name),
  );
}

/** Publishes a prompt's ports. Its user is told of each once something listens there. */
async function portsOf({ task, settings }: Turn, sandbox: Sandbox, notices: Notices) {
  const ofApp = appPorts(settings.stateDir, sandbox.worktree).map(({ port }) => port);
  const wanted = settings.publish.filter(({ port }) => task.command === 'prompt' && !ofApp.includes(port));
  const ports = await sandbox.publish(wanted);
  const onListening = (port: number) => {
    for (const each of ports.filter((published) => published.port === port))
      notices.add(`while this prompt runs, ${describePort(each)}`);
    void notices.send();
  };
  return { ports, onListening };
}

/** The executor's job: its command, the payload for its stdin with placeholders for keys, and the daemon filter. */
export async function executorJob(
  turn: Turn,
  agent: Agent,
  sandbox: Sandbox,
  { notices, prompts, userName }: { notices: Notices; prompts?: PermissionPrompts; userName: UserName },
  log: Log,
): Promise<Omit<JobOptions, 'stdout' | 'stderr'>> {
  const { task, settings, workspace, openCode, git } = turn;
  const { plan } = sandbox;
  const say = (message: string) => log.say(message);
  const { ports, onListening } = await portsOf(turn, sandbox, notices);
  const { command, guest } = planExecutor(turn, plan, agent.folder);
  const ofAgent = await agent.job(sandbox, ports);
  const env = await openCode?.settingsEnv(contextFile(plan.runDir), say);
  const filter = daemonFilter(task, {
    settings,
    variables: { ...turn.variables, ...task.env },
    worktree: workspace?.worktree,
    log,
    tell: (message) => notices.onEvent({ advice: message }),
    onLogin: (user) => userName.take(user),
    async beforeEnd() {
      await Promise.all([prompts?.end(), sandbox.carry((message) => notices.addOfGit(message))]);
      await notices.send();
    },
  });

  const ours = { ...plan.jobEnv, ...ofAgent.guest?.env, ...guest.env, ...env, ...sandbox.variables };
  const given = guestVariables(task, keptFromPayload(turn, ours), process.env);
  const { variables, secrets } = withPlaceholders(given, settings, git.remote);
  const { input, applied, optionLists } = executorInput(filter?.vault.payloadFor(task) ?? task.payload, variables);
  const ofJob = { ...turn.variables, ...optionLists, ...openCode?.shellVariables(variables), ...sandbox.variables };
  const loading =
    agent.folder && wantsSpares(turn) ? loadingOf(turn, agent.folder, applied, Object.keys(ofJob)) : undefined;
  const spec = combine<JobSpec>(
    filter && { handlers: [filter.handler], held: () => filter.vault.secrets },
    ofAgent,
    gatePartOf(sandbox, task.tool),
    { guest },
    {
      guest: { env, loading, watchedPorts: ports.map(({ port }) => port) },
      variables: ofJob,
      secrets,
      approver: prompts?.approver,
      hidden: secretsOf(task.payload),
      probes: probesOf(turn, plan),
    },
  );
  return { ...spec, role: 'task', command, input, say, onListening, onEvent: (event) => notices.onEvent(event) };
}
