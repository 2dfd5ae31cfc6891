import { print, printJson } from '../base/output.ts';
import { shown, table } from '../base/table.ts';
import { readNetLog } from '../gate/net-log-reader.ts';
import type { Summary } from '../sandbox/summary.ts';
import type { Invocation } from '../settings/settings.ts';
import { liveSandboxes } from './live-sandboxes.ts';

/** What `ps` and `logs --list` both say of a sandbox. A key is always there, and null when it has no value. */
export function sandboxView(summary: Partial<Summary> | undefined, logFile: string | undefined, startedAt: string) {
  const denials = logFile === undefined ? [] : readNetLog(logFile).filter(({ verdict }) => verdict === 'denied');
  return {
    name: summary?.name ?? null,
    kind: (summary?.kind as string | undefined) ?? null,
    task: summary?.task ?? null,
    user: summary?.user ?? null,
    user_name: summary?.userName ?? null,
    repo: summary?.repo ?? null,
    branch: summary?.branch ?? null,
    tool: summary?.tool ?? null,
    backend: summary?.backend ?? null,
    started_at: startedAt,
    ports: summary?.ports ?? [],
    denied: denials.reduce((sum, { count }) => sum + count, 0),
  };
}

/** With the other columns and the gaps, these widths fill a line of 100. */
const WIDTHS = { id: 8, user: 16, repo: 18, branch: 19, tool: 11 };

function cut(text: string | null | undefined, width: number): string | undefined {
  const characters = [...shown(text ?? '')];
  return characters.length > width ? `${characters.slice(0, width - 1).join('')}…` : (text ?? undefined);
}

function ageOf(startedAt: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(startedAt)) / 60_000);
  if (minutes < 60) return `${minutes}m`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}

export async function run(invocation: Invocation): Promise<number> {
  const sandboxes = (await liveSandboxes(invocation)).map(({ lease: { kind, logFile, createdAt }, summary }) => ({
    ...sandboxView(summary, logFile, createdAt),
    kind: summary.kind === 'run' || summary.kind === 'app' ? summary.kind : kind,
  }));
  if (invocation.settings.json) {
    printJson({ sandboxes });
    return 0;
  }
  const rows = sandboxes.map((each) => [
    (each.task ?? each.name)?.slice(-WIDTHS.id),
    each.kind,
    cut(each.user_name ?? each.user, WIDTHS.user),
    cut(each.repo?.replace(/^\/.*\//, ''), WIDTHS.repo),
    cut(each.branch, WIDTHS.branch),
    cut(each.tool, WIDTHS.tool),
    ageOf(each.started_at),
    each.denied,
  ]);
  const [header = '', ...lines] = table(['ID KIND USER REPO BRANCH TOOL AGE DENIED'.split(' '), ...rows]).split('\n');
  const portsOf = (index: number) => sandboxes[index]?.ports.map(({ url, port }) => `  ${url} -> ${port}`) ?? [];
  print([header, ...lines.flatMap((line, index) => [line, ...portsOf(index)])].join('\n'));
  return 0;
}
