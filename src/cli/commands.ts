import { APP_COMMAND } from './app-command.ts';
import { BOX_COMMANDS } from './box-commands.ts';
import type { Command } from './command.ts';
import { SERVICE_COMMANDS } from './service-commands.ts';

const WHERE = "WHERE is a folder, a branch, or a task's or a turn's id. The default is the current folder.";
const LAST_TURN = 'A folder or a branch stands for its last turn.';

/** Each is loaded only when it is called, so the launcher pays for none of them. */
export const COMMANDS: Record<string, Command> = {
  verify: {
    usage: '[--backend NAME] [--agor URL] [--verbose] [--out FILE]',
    summary: 'prove the six stages of a launch, and print what was observed',
    flags: {
      agor: { value: 'URL', help: 'go through a running Agor daemon and its template' },
      credentials: { value: 'FILE', help: 'email and password for --agor (default: AGOR_EMAIL and AGOR_PASSWORD)' },
      tool: { value: 'NAME', help: 'the agent for --agor (default: opencode, or claude-code where Agor refuses that)' },
      model: { value: 'NAME', help: 'its model' },
      'denied-host': {
        value: 'HOST[:PORT]',
        help: 'a web server that must be out of reach (default on acq: example.com)',
      },
      verbose: { help: 'print all of the evidence' },
      out: { value: 'FILE', help: 'also save the transcript as Markdown' },
    },
    load: () => import('../commands/verify/verify.ts'),
  },
  doctor: {
    usage: '',
    summary: "check this host and Agor's settings, and say how to fix each fault",
    previews: true,
    load: () => import('../commands/doctor/doctor.ts'),
  },
  init: {
    usage: '[--write] [--import] [--clone-branches] [--undo]',
    summary: "set Agor up: write the settings file, and the lines for Agor's config.yaml",
    details:
      'On a terminal it asks what to add, and whether to write. Otherwise it only prints, unless you give --write.',
    flags: {
      write: { help: "write both files, keeping comments, and a backup of Agor's" },
      import: { help: "copy branches' existing conversations into the agent folders" },
      undo: { help: "put Agor's config back as it was, and give the conversations back to the host" },
      'clone-branches': { help: 'have Agor make new branches as clones, and not as worktrees' },
    },
    previews: true,
    load: () => import('../commands/init/init.ts'),
  },
  ps: {
    usage: '',
    summary: 'list the live sandboxes of tasks and boxes',
    previews: true,
    load: () => import('../commands/ps.ts'),
  },
  logs: {
    usage: '[TASK|BRANCH] [--follow] [--list]',
    summary: "print a launch's log (default: the last prompt's)",
    flags: { follow: { help: 'keep printing until the launch ends' }, list: { help: 'list the logs' } },
    mostWords: 1,
    previews: true,
    load: () => import('../commands/logs.ts'),
  },
  stop: {
    usage: 'TASK|BRANCH',
    summary: "end a task, or all of a branch's sandboxes",
    details: 'It takes any name or id that "ps" prints, and returns once those sandboxes are gone.',
    mostWords: 1,
    load: () => import('../commands/stop.ts'),
  },
  turns: {
    usage: '[WHERE]',
    summary: 'list the turns that have checkpoints: when, who, and how many files and commits',
    details: WHERE,
    mostWords: 1,
    previews: true,
    load: () => import('../commands/turns.ts'),
  },
  diff: {
    usage: '[WHERE] [--stat]',
    summary: 'show what a turn did to the files, committed or not',
    flags: { stat: { help: 'only the names, and how much changed in each' } },
    details: `${WHERE}\n${LAST_TURN}`,
    mostWords: 1,
    load: () => import('../commands/diff.ts'),
  },
  undo: {
    usage: '[WHERE]',
    summary: 'take a turn back: its files, the index and HEAD. Later edits stay',
    details: `${WHERE}\n${LAST_TURN} An undo is a turn too, so a second one takes back the first.`,
    mostWords: 1,
    load: () => import('../commands/undo.ts'),
  },
  allow: {
    usage: '[HOST[:PORT]|PRESET] [--repo SLUG] [--remove]',
    summary: 'let live and later sandboxes reach a host, or list such rules',
    flags: {
      repo: { value: 'SLUG', help: 'for one repository, such as acme/app, or the one at a path' },
      remove: { help: 'take the rule back' },
    },
    details:
      'PRESET is npm, pypi, cargo, go, maven or origin. The last is for --repo, or else the repository that you are in.',
    mostWords: 1,
    load: () => import('../commands/allow.ts'),
  },
  net: {
    usage: '[TASK|BRANCH|BOX] [--denied] [--verbose] [--follow] [--all]',
    summary: 'show what a sandbox reached and was refused (default: the last prompt)',
    flags: {
      denied: { help: 'only what was refused' },
      verbose: { help: 'a line for each connection, and not for each host' },
      follow: { help: 'print each connection, until the sandbox is gone' },
      all: { help: 'sum over all tasks and boxes that have a log' },
    },
    mostWords: 1,
    previews: true,
    load: () => import('../commands/net.ts'),
  },
  gc: {
    usage: '[--dry-run] [--state] [--forget WORKTREE]',
    summary: 'remove sandboxes whose launcher is gone, and old logs and checkpoints',
    flags: {
      state: { help: 'also drop the conversations of deleted branches' },
      forget: { value: 'WORKTREE', help: "drop one branch's conversations" },
    },
    previews: true,
    load: () => import('../commands/gc.ts'),
  },
  cleanup: {
    usage: '< request.json',
    summary: "end one task for good; for Agor's executor_cleanup_command_template",
    load: () => import('../commands/cleanup.ts'),
  },
  app: APP_COMMAND,
  ...BOX_COMMANDS,
  ...SERVICE_COMMANDS,
  completion: {
    usage: 'bash|zsh|fish',
    summary: 'print a script with which that shell completes commands, flags and boxes',
    details: `In ~/.bashrc or ~/.zshrc:  eval "$(agor-sandbox completion bash)", or the same with zsh
In fish's config.fish:     agor-sandbox completion fish | source`,
    mostWords: 1,
    previews: true,
    async load() {
      const { complete } = await import('./completion.ts');
      return { run: (invocation) => complete(COMMANDS, invocation) };
    },
  },
};
