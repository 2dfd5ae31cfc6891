import { type Command, withSubcommands } from './command.ts';

export const APP_COMMAND: Command = {
  usage: 'COMMAND',
  summary: "run a branch's server in a sandbox that lasts",
  details: `DIR is the current folder unless given. The app has the branch's files and rules, and no daemon, model key or
writable git. The branch's tasks reach its ports at localhost.`,
  subcommands: {
    start: {
      usage: '[DIR] [--publish PORT] [--wait D] [-e NAME[=VALUE]] -- CMD...',
      words: ['[DIR]'],
      flags: ['wait'],
      command: 'required',
      takesEnv: true,
      summary: 'start the app, in place of one that runs, and return once it listens',
      examples: ['app start --publish 3000 -- npm run dev', 'app start --publish 0.0.0.0:8080:3000 -- npm start'],
    },
    stop: { usage: '[DIR]', words: ['[DIR]'], summary: 'end the app, and remove its sandbox', examples: ['app stop'] },
    logs: {
      usage: '[DIR] [--follow] [--tail N]',
      words: ['[DIR]'],
      flags: ['follow', 'tail'],
      summary: "print the app's output, also after it has ended",
      examples: ['app logs -f'],
    },
    status: {
      usage: '[DIR]',
      words: ['[DIR]'],
      summary: 'say where the app listens; exit 1 if it does not run',
      examples: ['app status --json'],
    },
  },
  flags: {
    wait: { value: 'D', help: 'return after this long even if nothing listens yet (default: 2m)' },
    follow: { short: 'f', help: 'keep printing until the app ends' },
    tail: { value: 'N', help: 'only the last N lines so far' },
  },
  mostWords: Number.POSITIVE_INFINITY,
  previews: true,
  load: async () => withSubcommands(APP_COMMAND, (await import('../commands/app/app.ts')).runApp),
};
