import * as z from 'zod/mini';
import { textList, textMap } from '../../base/record.ts';

/* What the two sides last agreed on. It lies beside the private git directory, where no guest sees it. */

const bothSides = <T extends z.ZodMiniType>(value: T) => z.object({ host: value, guest: value });

const checkoutSchema = z.object({
  /** Tells the host's metadata of this worktree from a later one of the same name. */
  identity: z.string(),
  head: z.string(),
  /** How many bytes of each reflog the other side has. */
  log: bothSides(z.number()),
  /** The stamps of the two index files. */
  index: bothSides(z.string()),
  /** Digests of the files of unfinished work. */
  work: z.record(z.string(), bothSides(z.string())),
});

const repoSchema = z.object({
  refs: textMap,
  /** The refs that this worktree's tasks made, each as they left it. */
  made: textMap,
  /** The refs that this turn has checked out or made, and those of them that were its own from the start. */
  own: textList,
  ownFromStart: textList,
  shallow: textList,
  /** The stashes that the guest was given, and those that this worktree's tasks made. */
  stashes: textList,
  stashesMade: textList,
  /** The host's config, as the guest last got it. */
  config: z.string(),
  /** The stamps of the host's hooks and the like, when they were copied. */
  copied: textMap,
  /** The HEAD of each other worktree, as its stub has it. */
  stubs: textMap,
  /** By the path of their metadata in the git directory. */
  checkouts: z.record(z.string(), checkoutSchema),
});

export const stateSchema = z.object({
  version: z.literal(1),
  workspace: z.object({ worktree: z.string(), gitDir: z.string(), record: z.optional(z.string()) }),
  /** Tells the worktree from a later one at the same path. */
  identity: z.string(),
  /** The repository and its submodules, by their paths in its git directory. */
  repos: z.record(z.string(), repoSchema),
  /** What this turn has to tell, and how much of it the user has heard. The agent hears it on its next turn. */
  told: textList,
  heard: z.number(),
});

export type CheckoutState = z.infer<typeof checkoutSchema>;
export type RepoState = z.infer<typeof repoSchema>;
export type State = z.infer<typeof stateSchema>;

export function emptyRepoState(): RepoState {
  const lists = { own: [], ownFromStart: [], shallow: [], stashes: [], stashesMade: [] };
  return { ...lists, refs: {}, made: {}, config: '', copied: {}, stubs: {}, checkouts: {} };
}

export function emptyCheckoutState(identity: string): CheckoutState {
  return { identity, head: '', log: { host: 0, guest: 0 }, index: { host: '', guest: '' }, work: {} };
}
