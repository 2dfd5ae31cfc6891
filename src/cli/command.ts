import type { Signature, Subcommand } from '../commands/subcommands.ts';
import type { Invocation } from '../settings/settings.ts';

/** A flag with a `value` takes an argument. */
export interface Flag {
  value?: string;
  short?: string;
  help: string;
}

export interface Topic {
  /** What follows its name in the help. */
  usage: string;
  summary: string;
  /** Each follows "agor-sandbox". */
  examples?: string[];
  /** Its help also lists the setting `--env`. */
  takesEnv?: boolean;
}

export interface Subtopic extends Topic, Signature {
  alias?: string;
}

export interface Command extends Topic, Omit<Signature, 'flags'> {
  flags?: Record<string, Flag>;
  subcommands?: Record<string, Subtopic>;
  /** How many words may follow its name. */
  mostWords?: number;
  /** Whether it honours --dry-run. Any other command refuses the flag, and does not just go ahead. */
  previews?: boolean;
  /** More lines for its help. */
  details?: string;
  load(): Promise<{ run(invocation: Invocation): Promise<number> }>;
}

/** The subcommand that these words start with, and the words after it. */
export function subcommandIn({ subcommands = {} }: Command, words: string[]) {
  for (const [name, topic] of Object.entries(subcommands)) {
    const spelled = [name, topic.alias].find((each) => each?.split(' ').every((part, index) => part === words[index]));
    if (spelled) return { name, topic, words: words.slice(spelled.split(' ').length) };
  }
  return undefined;
}

/** What `load` returns for a command that has subcommands. */
export function withSubcommands(
  command: Command,
  run: (found: Subcommand | undefined, call: Invocation) => Promise<number>,
) {
  return {
    run(invocation: Invocation) {
      const found = subcommandIn(command, invocation.words);
      return run(found && { ...found.topic, name: found.name }, {
        ...invocation,
        words: found?.words ?? invocation.words,
      });
    },
  };
}

export function flagsIn({ flags: own = [] }: Signature, { flags = {} }: Command): [string, Flag][] {
  return Object.entries(flags).filter(([flag]) => own.includes(flag));
}
