import type { LoadServices } from '../sandbox/attachment.ts';
import type { Invocation } from '../settings/settings.ts';

export interface Command {
  /** What follows the command's name in the help. */
  usage: string;
  summary: string;
  /** Its own flags. One with a `value` takes an argument. */
  flags?: Record<string, { value?: string; help: string }>;
  /** How many words may follow its name. */
  mostWords?: number;
  /** Whether it honours --dry-run. Any other command refuses the flag, and does not just go ahead. */
  previews?: boolean;
  /** More lines for its help. */
  details?: string;
  load(): Promise<{ run(invocation: Invocation, services: LoadServices): Promise<number> }>;
}
