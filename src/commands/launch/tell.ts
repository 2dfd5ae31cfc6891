import { tellUser } from '../../agor/reply.ts';
import type { Task } from '../../agor/task.ts';
import { printable } from '../../base/output.ts';
import type { Redactor } from '../../base/redact.ts';

const MOST_NAMED = 5;

export interface Untold {
  /** The rules that would allow what was denied. */
  hosts: string[];
  /** What the git guard undid. */
  undone: string[];
  others: string[];
}

/** Indented lines are shown as they are, whatever a task has put into a name. `command` lists them all. */
function block(heading: string, lines: string[], command: string): string[] {
  const rest = lines.length > MOST_NAMED ? [`agor-sandbox ${command}  # ${lines.length - MOST_NAMED} more`] : [];
  const shown = [...lines.slice(0, MOST_NAMED), ...rest].map(
    (line) => `    ${line.replaceAll('\n', ' ').slice(0, 600)}`,
  );
  return lines.length > 0 ? [`${heading}\n\n${shown.join('\n')}`] : [];
}

/** Adds it all to the conversation, as one message. */
export function tell(task: Task, { hosts, undone, others }: Untold, secrets: Redactor): Promise<void> {
  const { id = '' } = task;
  const parts = [
    ...others,
    ...block(
      'the sandbox was denied a connection. To allow it, run this on the host:',
      hosts.map((entry) => `agor-sandbox allow ${entry}`),
      `net --denied ${id}`,
    ),
    ...block("a change that the host's git would have obeyed was undone:", undone, `logs ${id}`),
  ];
  return tellUser(task, printable(secrets.redact(parts.map((part) => `agor-sandbox: ${part}`).join('\n\n'))));
}
