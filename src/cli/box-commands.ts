import type { Subtopic } from './command.ts';
import { type Command, withSubcommands } from './command.ts';

const SUBCOMMANDS: Record<string, Subtopic> = {
  create: {
    usage: '[DIR] [--label L] [--ttl D] [--max-active N] [--setup CMD] [--agent NAME]',
    words: ['[DIR]'],
    flags: ['label', 'ttl', 'max-active', 'setup', 'agent'],
    summary: 'make a box, and print its id',
    examples: ['box create --label dev --allow npm --publish 3000 --setup "npm ci"'],
  },
  list: {
    alias: 'ls',
    usage: '[--all] [-q]',
    flags: ['all', 'quiet'],
    summary: 'list boxes and tasks',
    examples: ['box ls', 'box ls -q'],
  },
  view: { usage: 'BOX', words: ['BOX'], summary: 'show every field of a box', examples: ['box view dev --json'] },
  stop: {
    alias: 'rm',
    usage: '[BOX...] [--all]',
    words: ['[BOX...]'],
    flags: ['all'],
    summary: 'end boxes, and remove their sandboxes',
    examples: ['box stop dev test', 'box stop --all'],
  },
  exec: {
    usage: 'BOX [-i] [-t] [-e NAME[=VALUE]] [-w DIR] [--timeout D] -- CMD...',
    words: ['BOX'],
    flags: ['interactive', 'tty', 'workdir', 'timeout'],
    command: 'required',
    takesEnv: true,
    summary: 'run a command in a box or a task, and exit with its status',
    examples: ['box exec dev -it -- bash', 'box exec dev -e CI=1 -w web -- npm test'],
  },
  run: {
    usage: 'BOX [-e NAME[=VALUE]] [-w DIR] [--timeout D] -- CMD...',
    words: ['BOX'],
    flags: ['workdir', 'timeout'],
    command: 'required',
    takesEnv: true,
    summary: 'start a command in the background, and print its id',
    examples: ['box run dev -- npm start'],
  },
  'runs list': {
    alias: 'runs ls',
    usage: 'BOX',
    words: ['BOX'],
    summary: "list a box's runs",
    examples: ['box runs list dev'],
  },
  'runs view': {
    usage: 'BOX [RUN]',
    words: ['BOX', '[RUN]'],
    summary: 'show every field of a run',
    examples: ['box runs view dev'],
  },
  'runs cancel': {
    usage: 'BOX [RUN]',
    words: ['BOX', '[RUN]'],
    summary: 'end a run',
    examples: ['box runs cancel dev'],
  },
  'runs output': {
    usage: 'BOX [RUN] [--offset N] [--follow]',
    words: ['BOX', '[RUN]'],
    flags: ['offset', 'follow'],
    summary: "print a run's output",
    examples: ['box runs output dev -f'],
  },
  fanout: {
    usage:
      '[DIR] --count N [--labels A,B] [--base REF] [--setup CMD] [--ttl D] [--max-active N] [--timeout D] [--wait] [-- CMD...]\nfanout --request-id PLAN [--wait]',
    words: ['[DIR]'],
    flags: ['count', 'labels', 'base', 'setup', 'agent', 'ttl', 'max-active', 'timeout', 'wait', 'request-id'],
    command: 'optional',
    summary: 'make several boxes, each with a worktree and a branch',
    examples: [`box fanout --labels small,large --wait -- sh -c './try "$AGOR_SANDBOX_LABEL"'`],
  },
  'plans list': { alias: 'plans ls', usage: '', summary: 'list the fanouts', examples: ['box plans list'] },
  'plans output': {
    usage: 'PLAN',
    words: ['PLAN'],
    summary: "print each box's output under its label",
    examples: ['box plans output "$plan" | less'],
  },
  'plans diff': {
    usage: 'PLAN [--stat]',
    words: ['PLAN'],
    flags: ['stat'],
    summary: 'print what each box has changed, committed or not',
    examples: ['box plans diff "$plan" --stat'],
  },
  'plans cancel': {
    usage: 'PLAN',
    words: ['PLAN'],
    summary: "stop a fanout's boxes",
    examples: ['box plans cancel "$plan"'],
  },
  'plans clean': {
    usage: 'PLAN [--force]',
    words: ['PLAN'],
    flags: ['force'],
    summary: "remove a fanout's worktrees and branches",
    examples: ['box plans clean "$plan"'],
  },
};

const FOREGROUND_FLAGS = {
  interactive: { short: 'i', help: 'read stdin even if it is a terminal' },
  tty: { short: 't', help: 'give the command a terminal' },
  workdir: { short: 'w', value: 'DIR', help: "start in this folder, which may be relative to the sandbox's" },
  timeout: { value: 'D', help: 'kill the command after this long' },
};

const box: Command = {
  usage: 'COMMAND',
  summary: 'sandboxes that last, background runs and fanout',
  details: `BOX is an id or a label. RUN is the box's latest unless given, and DIR the current folder.
D is a duration: 90, 10m, 1h. docs/reference/commands.md has the JSON keys, states and exit codes.`,
  subcommands: SUBCOMMANDS,
  flags: {
    ...FOREGROUND_FLAGS,
    label: { value: 'L', help: 'a name for the box (default: box-N)' },
    ttl: { value: 'D', help: 'how long a box lives once it is up (default: 1h)' },
    'max-active': { value: 'N', help: 'the most boxes at once, across processes (default: 4)' },
    setup: { value: 'CMD', help: 'a line of shell to run in each box first' },
    agent: { value: 'NAME', help: 'set up claude, codex or opencode for all its commands, as acq and Kubernetes need' },
    all: { short: 'a', help: 'every box' },
    quiet: { short: 'q', help: 'print only the ids of live boxes' },
    offset: { value: 'N', help: 'start at this byte of the output' },
    follow: { short: 'f', help: 'keep printing until the run ends, and exit with its status' },
    count: { value: 'N', help: 'how many boxes, each with its own worktree and branch' },
    labels: { value: 'A,B', help: 'one label for each box' },
    base: { value: 'REF', help: 'the commit that the branches start from (default: HEAD)' },
    wait: { help: "show the commands' progress and results; exit 1 if any failed" },
    'request-id': { value: 'PLAN', help: 'reread a plan' },
    stat: { help: 'only the names, and how much changed in each' },
    force: { help: 'also drop uncommitted and unmerged work' },
  },
  mostWords: Number.POSITIVE_INFINITY,
  previews: true,
  load: async () => withSubcommands(box, (await import('../commands/box/box.ts')).runBox),
};

export const BOX_COMMANDS: Record<string, Command> = {
  run: {
    usage: '[DIR] [-i] [-t] [-e NAME[=VALUE]] [-w DIR] [--timeout D] [-- CMD...]',
    takesEnv: true,
    summary: 'run one command in a sandbox of its own, or open a shell there',
    details:
      'With claude, codex or opencode as CMD, the program is mounted, its API is open, and its conversations are kept.',
    examples: ['run', 'run --allow npm -- npm test', 'run -it -- claude'],
    flags: FOREGROUND_FLAGS,
    command: 'optional',
    mostWords: 1,
    previews: true,
    load: () => import('../commands/run.ts'),
  },
  box,
};
