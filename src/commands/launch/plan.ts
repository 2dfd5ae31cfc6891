import { isAbsolute, join } from 'node:path';
import { compileCache, PACKAGES, STATE_PARTS, stateMounts, stateVariables } from '../../agents/folder.ts';
import { type ToolNeeds, toolOf, usesUsai, vendorsOf } from '../../agents/tools.ts';
import { daemonUrlsOf } from '../../agor/filter/filter.ts';
import type { OpenCodeServer } from '../../agor/opencode-server.ts';
import { type Executor, executorCommand } from '../../agor/programs.ts';
import type { Session } from '../../agor/session.ts';
import type { Task } from '../../agor/task.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { linksAlong, realPath } from '../../base/paths.ts';
import { packageCaches } from '../../environment/environment.ts';
import type { Endpoint, SandboxPlan } from '../../model/plan.ts';
import { formatHostPort, urlHostPort } from '../../net/hosts.ts';
import type { LabelledPaths } from '../../repo/mounts.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { type JobPlan, planJob } from '../../sandbox/job-plan.ts';
import type { SandboxSpec } from '../../sandbox/open.ts';
import type { Findings } from '../../sandbox/site.ts';
import type { Settings } from '../../settings/settings.ts';

/** What was found out about the host for one task. */
export interface HostFindings extends Findings<Workspace | undefined> {
  /** Undefined if the image has its own, or if none was found. */
  executor?: Executor;
  tool: ToolNeeds;
  openCode?: OpenCodeServer;
  /** Undefined if the daemon did not answer. */
  session: Session | undefined;
  /** The user, or the session, may not change the branch. */
  readOnly: boolean;
  /** The agent's state folder, once one is chosen. */
  state?: string;
  uploads: string[];
  /** Those of `--env`. */
  variables: Record<string, string>;
  /** What is missing. The first stops a real run, and a dry run prints them all. */
  problems: Failure[];
}

const GUEST_BIN = '~/.agor-sandbox/bin';

/** The directory that a sandboxed command works in, as Agor spells it. */
export function workingDirectory(task: Task): string | undefined {
  const { cwd } = task;
  if (!cwd && task.command !== 'prompt') return undefined;
  if (cwd && isAbsolute(cwd) && !cwd.includes('\0')) return cwd;
  const what = cwd
    ? `the payload's params.cwd (${JSON.stringify(cwd)}) is not an absolute path.`
    : 'the prompt has no params.cwd.';
  throw new Failure(Exit.input, what, "Set it to the absolute path of the branch's worktree.");
}

/** URLs are not rewritten: each address that the payload names is made to work inside. */
function endpointsOf(task: Task, { daemonAccess }: Settings): Endpoint[] {
  const way = daemonAccess === 'open' ? {} : { viaGate: true };
  return daemonUrlsOf(task).map((url) => ({
    ...urlHostPort(url),
    ...way,
    probe: /^https:/i.test(url) ? 'https' : 'http',
  }));
}

export function planExecutor(task: Task, findings: HostFindings, sandbox: SandboxPlan): JobPlan {
  const { settings, backend, executor, tool, state } = findings;
  const caches = state ? packageCaches(join(state, PACKAGES)) : undefined;
  const inGuest = (file: string) => sandbox.copies[file] ?? file;
  const imageCommand = [
    ...(settings.guestExecutor ?? ['agor-executor']).filter((word) => word !== '--stdin'),
    '--stdin',
  ];
  const command = executor ? executorCommand(sandbox.guest.node, inGuest(executor.file)) : imageCommand;
  const openCode = findings.openCode?.plan(state);
  return planJob(sandbox, 'task', command, {
    ...openCode,
    cwd: workingDirectory(task),
    usesOwnNode: true,
    env: {
      ...(state && stateVariables(state)),
      // Through a VM's mount, writing the cache holds up the exit for minutes.
      ...(state && backend.driver.hasFastMounts && compileCache(state)),
      ...caches?.env,
      ...tool.env,
      ...(sandbox.gate?.usai && toolOf(task)?.translated?.env),
      ...openCode?.env,
    },
    unset: usesUsai(task) ? [] : ['USAI_API_KEY'],
    path: tool.program ? [GUEST_BIN] : [],
    links: [
      ...(caches?.links ?? []),
      // Gemini and Puppeteer look in the home folder, whatever the variables say.
      ...(state ? [{ path: '~/.gemini', target: join(state, STATE_PARTS.gemini) }] : []),
      ...(state ? [{ path: '~/.cache', target: join(state, STATE_PARTS.cache) }] : []),
      ...(tool.program ? [{ path: `${GUEST_BIN}/${tool.program.name}`, target: inGuest(tool.program.file) }] : []),
    ],
  });
}

/** What this task's sandbox must hold and reach. */
export function taskSpec(task: Task, findings: HostFindings): SandboxSpec {
  const { settings, environment, backend, workspace, executor, tool, uploads, services, state } = findings;
  const vendors = vendorsOf(task, settings);
  const endpoints = endpointsOf(task, settings);
  const readOnly = [...(executor?.paths ?? []), ...tool.paths, ...uploads];
  return {
    ...environment,
    settings,
    backend,
    services,
    workspace,
    readOnly: findings.readOnly,
    mounts: [
      ...(state ? stateMounts(state) : []),
      ...readOnly.map((path) => ({ path: realPath(path), readOnly: true })),
      ...environment.mounts,
    ],
    links: [...readOnly.flatMap(linksAlong), ...environment.links],
    endpoints,
    closed: [...environment.closed, ...endpoints.filter(({ viaGate }) => viaGate).map(formatHostPort)],
    vendors,
    allow: [...tool.hosts.flatMap((host) => (vendors.includes(host) ? [] : { host })), ...environment.allow],
    trusted: [
      ['the executor', executor?.file],
      ["the agent's program", tool.program?.file],
      ...settings.envFile.map((file): LabelledPaths[number] => ['an env file', file]),
    ],
  };
}
