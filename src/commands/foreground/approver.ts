import type { Answer, Approver } from '../../gate/approvals.ts';
import { askLine, canAsk } from '../question.ts';

const ANSWERS = new Map<string, Answer>([
  ['y', 'once'],
  ['yes', 'once'],
  ['r', 'remember'],
  ['remember', 'remember'],
]);

async function askOne(hosts: string[], signal: AbortSignal): Promise<Answer | undefined> {
  if (signal.aborted || !canAsk()) return undefined;
  const outputs = [process.stdout, process.stderr];
  // The command could otherwise draw another question over ours.
  for (const output of outputs) output.cork();
  try {
    const question = `let the sandbox connect to ${hosts.join(', ')}? y for this command, r to remember it for this repository [y/r/N]`;
    const line = await askLine(question, signal);
    return line === undefined ? undefined : (ANSWERS.get(line) ?? 'no');
  } finally {
    for (const output of outputs) output.uncork();
  }
}

/** Asks on the terminal, one question at a time. `end` takes back those that are open. */
export function terminalApprover(): { approver: Approver; end(): Promise<unknown> } {
  const ended = new AbortController();
  let last: Promise<unknown> = Promise.resolve();
  return {
    approver(hosts, signal) {
      const answer = last.then(() => askOne(hosts, AbortSignal.any([signal, ended.signal])));
      last = answer.catch(() => {});
      return answer;
    },
    end() {
      ended.abort();
      return last;
    },
  };
}
