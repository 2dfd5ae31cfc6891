import type { Command } from './command.ts';

/** What follows each subcommand's name. The help prints these lines, and a call is checked against them. */
const USAGES = {
  create: '[DIR] [--label L] [--ttl D] [--max-active N]',
  list: '[--all]',
  view: 'BOX',
  stop: 'BOX',
  exec: 'BOX [--timeout D] -- CMD...',
  run: 'BOX [--timeout D] -- CMD...',
  'runs list': 'BOX',
  'runs view': 'BOX RUN',
  'runs cancel': 'BOX RUN',
  'runs output': 'BOX RUN [--offset N] [--follow]',
  fanout:
    '[DIR] --count N [--labels A,B] [--ttl D] [--max-active N] [--timeout D] [--wait] [-- CMD...]\nfanout --request-id PLAN [--wait]',
  'plans list': '',
  'plans cancel': 'PLAN',
};

const usageLines = Object.entries(USAGES).flatMap(([name, usage]) => `${name} ${usage}`.trimEnd().split('\n'));

export const BOX_COMMANDS: Record<string, Command> = {
  box: {
    usage: 'COMMAND',
    summary: 'sandboxes, background runs and fanout for shell scripts',
    details: `${usageLines.map((line) => `  ${line}`).join('\n')}

BOX is an id or a label. DIR is the current folder unless given. D is a duration: 90, 10m, 1h.
docs/box.md has the JSON keys, states and exit codes.`,
    flags: {
      label: { value: 'L', help: 'a name for the box (default: box-N)' },
      ttl: { value: 'D', help: 'how long a box lives once it is up (default: 1h)' },
      'max-active': { value: 'N', help: 'the most boxes at once, across processes (default: 4)' },
      all: { help: 'list every box that has ended, not only the newest' },
      timeout: { value: 'D', help: 'kill the command after this long' },
      offset: { value: 'N', help: 'start at this byte of the output' },
      follow: { help: 'keep printing until the run ends, and exit with its status' },
      count: { value: 'N', help: 'how many boxes, each with its own worktree and branch' },
      labels: { value: 'A,B', help: 'one label for each box' },
      wait: { help: "show the commands' progress and results; exit 1 if any failed" },
      'request-id': { value: 'PLAN', help: 'reread a plan' },
    },
    mostWords: Number.POSITIVE_INFINITY,
    previews: true,
    load: async () => (await import('../commands/box/box.ts')).boxCommand(USAGES),
  },
};
