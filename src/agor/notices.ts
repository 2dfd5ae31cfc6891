import type { Log } from '../base/log.ts';
import { printable } from '../base/output.ts';
import type { GateEvent } from '../gate/gate.ts';
import { passOver } from '../protocol/debug.ts';
import { SAVED_IN } from '../repo/guard/repair.ts';
import { tellUser } from './reply.ts';
import type { Task } from './task.ts';
import { keepUntold, takeUntold } from './untold.ts';

/** New Agor revokes a task's token before its executor exits, so a message does not wait for the end of the turn. */
const GATHER_MS = 3000;
/** Past this many in one turn, the rest come together at its end. */
const MOST_EARLY = 5;
const MOST_NAMED = 5;
const MOST_TOLD = 100;

interface Waiting {
  /** The rules that would allow what was denied. */
  hosts: string[];
  /** What of the task's git work stayed out of the repository, or was undone. */
  ofGit: string[];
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

function messageOf({ hosts, ofGit, others }: Waiting, taskId = ''): string {
  const parts = [
    ...others,
    ...block(
      'the sandbox was denied a connection. To allow it, run this on the host:',
      hosts.map((entry) => `agor-sandbox allow ${entry}`),
      `net --denied ${taskId}`,
    ),
    ...block('the repository is not quite as the task left it:', ofGit, `logs ${taskId}`),
  ];
  return parts.map((part) => `agor-sandbox: ${part}`).join('\n\n');
}

/** Gathers what the user must hear of, into few messages for the conversation. */
export class Notices {
  readonly #task: Task;
  readonly #log: Log;
  readonly #branch: { stateDir: string; worktree: string } | undefined;
  readonly #told = new Set<string>();
  #waiting: Waiting = { hosts: [], ofGit: [], others: [] };
  #sending = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #sentEarly = 0;

  constructor(task: Task, log: Log, stateDir: string, worktree: string | undefined) {
    this.#task = task;
    this.#log = log;
    this.#branch = worktree === undefined ? undefined : { stateDir, worktree };
  }

  /** A message for the log and the conversation. */
  add(message: string): void {
    if (this.#addOnce('others', message)) this.#log.say(message);
  }

  /** For what the log has already. */
  addSaid(messages: string[]): void {
    for (const message of messages) this.#addOnce('others', message);
  }

  addOfGit(message: string): void {
    this.#log.say(message);
    if (!message.startsWith(SAVED_IN)) this.#waiting.ofGit.push(message);
  }

  /** Names a model address that is closed before the tool has spent its retries on it. */
  addClosedModel(variable: string, entry: string): void {
    this.#told.add(entry);
    this.add(
      `${variable} names ${entry}, which the sandbox cannot reach. To open it, run this on the host: \`agor-sandbox allow ${entry}\``,
    );
  }

  onEvent(event: GateEvent): void {
    if ('refusedKey' in event) {
      const fix =
        event.refusedKey === 'USAI_API_KEY'
          ? 'USAi keys last seven days: save a new one in the file of --usai-key-file'
          : 'Save a current one where it came from';
      this.add(`${event.host} refused the key ${event.refusedKey}. ${fix}, and run \`agor-sandbox doctor\`.`);
    } else if ('advice' in event) {
      this.add(event.advice);
    } else {
      this.#addOnce('hosts', event.entry);
    }
  }

  /** Tells what the daemon would not take in this session's last turn, and then what is waiting. */
  async begin(): Promise<void> {
    const { sessionId } = this.#task;
    const untold = this.#branch && sessionId && (await takeUntold(this.#branch, sessionId));
    if (untold) this.#tell(untold);
    await this.send();
  }

  /** Sends what has not been told yet. */
  send(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const message = messageOf(this.#waiting, this.#task.id);
    this.#waiting = { hosts: [], ofGit: [], others: [] };
    if (message !== '') this.#tell(printable(this.#log.secrets.redact(message)));
    return this.#sending;
  }

  #tell(text: string): void {
    const { command, sessionId } = this.#task;
    if (command !== 'prompt' || sessionId === undefined) return;
    this.#sending = this.#sending.then(async () => {
      const wasTaken = await tellUser(this.#task, text);
      if (!wasTaken && this.#branch)
        await keepUntold(this.#branch, sessionId, text).catch(passOver('keeping a notice for later'));
    });
  }

  #addOnce(list: keyof Waiting, text: string): boolean {
    if (this.#told.has(text) || this.#told.size >= MOST_TOLD) return false;
    this.#told.add(text);
    this.#waiting[list].push(text);
    if (this.#sentEarly < MOST_EARLY) this.#timer ??= setTimeout(() => this.#sendEarly(), GATHER_MS).unref();
    return true;
  }

  #sendEarly(): void {
    this.#sentEarly++;
    void this.send();
  }
}
