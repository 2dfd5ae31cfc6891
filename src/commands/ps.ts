import { stateDirsOf } from '../agor/config.ts';
import { print, printJson } from '../base/output.ts';
import { table } from '../base/table.ts';
import { readNetLog } from '../gate/net-log-reader.ts';
import { listLeases } from '../lease/lease.ts';
import { readSummary, type Summary } from '../sandbox/summary.ts';
import type { Invocation } from '../settings/settings.ts';

/** What `ps` and `logs --list` both say of a sandbox. A key is always there, and null when it has no value. */
export function sandboxView(summary: Partial<Summary> | undefined, logFile: string | undefined, startedAt: string) {
  const denials = logFile === undefined ? [] : readNetLog(logFile).filter(({ verdict }) => verdict === 'denied');
  return {
    name: summary?.name ?? null,
    kind: (summary?.kind as string | undefined) ?? null,
    task: summary?.task ?? null,
    user: summary?.user ?? null,
    repo: summary?.repo ?? null,
    branch: summary?.branch ?? null,
    tool: summary?.tool ?? null,
    backend: summary?.backend ?? null,
    started_at: startedAt,
    ports: summary?.ports ?? [],
    denied: denials.reduce((sum, { count }) => sum + count, 0),
  };
}

export async function run(invocation: Invocation): Promise<number> {
  const leases = (await stateDirsOf(invocation)).flatMap((stateDir) => listLeases(stateDir).leases);
  const sandboxes = leases
    .toSorted((a, b) => a.createdAt.localeCompare(b.createdAt))
    .map(({ name, kind, taskId, plan, logFile, createdAt, spare }) => {
      const summary: Partial<Summary> = {
        name,
        task: taskId,
        backend: plan?.backend,
        ...spare?.about,
        ...(logFile && readSummary(logFile)),
      };
      return { ...sandboxView(summary, logFile, createdAt), kind: summary.kind === 'run' ? 'run' : kind };
    });
  const rows = sandboxes.map(({ ports, ...rest }) => {
    const { name, kind, task, user, repo, branch, tool, backend, started_at, denied } = rest;
    return [
      name,
      kind,
      task,
      user,
      repo,
      branch,
      tool,
      backend,
      started_at,
      denied,
      ports.map(({ url, port }) => `${url}->${port}`).join(' ') || null,
    ];
  });
  if (invocation.settings.json) printJson({ sandboxes });
  else print(table(['NAME KIND TASK USER REPO BRANCH TOOL BACKEND STARTED DENIED PORTS'.split(' '), ...rows]));
  return 0;
}
