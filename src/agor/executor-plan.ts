import { linksAlong } from '../base/paths.ts';
import { readOnlyMounts } from '../model/mounts.ts';
import type { Plan } from '../model/plan.ts';
import type { Endpoint, LabelledPaths, Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import { formatHostPort, urlHostPort } from '../net/hosts.ts';
import type { GuestPart } from '../sandbox/job-plan.ts';
import type { Settings } from '../settings/settings.ts';
import { daemonUrlsOf } from './filter/filter.ts';
import { executorCommand } from './programs.ts';
import type { Task } from './task.ts';
import { usesUsai } from './tool-needs.ts';
import type { Turn } from './turn.ts';
import { workingDirectory } from './turn.ts';

/** URLs are not rewritten: each address that the payload names is made to work inside. */
function endpointsOf(task: Task, { daemonAccess }: Settings): Endpoint[] {
  const way = daemonAccess === 'open' ? {} : { viaGate: true };
  return daemonUrlsOf(task).map((url) => ({
    ...urlHostPort(url),
    ...way,
    probe: /^https:/i.test(url) ? 'https' : 'http',
  }));
}

/** What the executor needs of its sandbox: its own files, the prompt's uploads, and the way to the daemon. */
export function executorSpec({ task, settings, executor, tool, uploads, readOnly }: Turn): Spec {
  const endpoints = endpointsOf(task, settings);
  const paths = [...(executor?.paths ?? []), ...tool.paths, ...uploads];
  return {
    readOnly,
    mounts: readOnlyMounts(paths),
    links: paths.flatMap(linksAlong),
    endpoints,
    closed: endpoints.filter(({ viaGate }) => viaGate).map(formatHostPort),
    trusted: [
      ['the executor', executor?.file],
      ...settings.envFile.map((file): LabelledPaths[number] => ['an env file', file]),
    ],
  };
}

/** `agor-executor --stdin`, as the guest finds it, with what the guest launcher sets up for it. */
export function planExecutor({ task, settings, executor, tool, openCode }: Turn, plan: Plan, agentFolder?: string) {
  const inImage = (settings.guestExecutor ?? ['agor-executor']).filter((word) => word !== '--stdin');
  const command = executor
    ? executorCommand(plan.guest.node, plan.copies[executor.file] ?? executor.file)
    : [...inImage, '--stdin'];
  const own = {
    cwd: workingDirectory(task),
    usesOwnNode: true,
    env: tool.env,
    unset: usesUsai(task) ? [] : ['USAI_API_KEY'],
  };
  return { command, guest: combine<GuestPart>(own, openCode?.plan(agentFolder)) };
}
