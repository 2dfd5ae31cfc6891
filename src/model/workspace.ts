import type { Link } from '../base/paths.ts';

/** A checked working directory. Every path is real. */
export interface Workspace {
  worktree: string;
  /** The repository's own git directory. Undefined for a plain folder. */
  gitDir?: string;
  /** For a linked worktree: its folder under the git directory's `worktrees/`. */
  record?: string;
  /** Object stores of other repositories that this one reads. */
  borrowed: string[];
  /** Symbolic links that the directory's name and git's pointers pass through. */
  links: Link[];
}

/** The folders that one writer can change. In a baseline they are byte strings. */
export interface WritableFolders {
  worktree: string;
  gitDir?: string;
  record?: string;
  /** The guest writes to a private git directory, and cannot reach the host's. Release 0.1 gave it the host's. */
  isPrivate?: boolean;
  /** The writer is an app, which has no private git directory, and may stay for days. */
  isApp?: boolean;
  /** The guest can reach all of the host's git directory, with the records of every worktree. */
  seesRecords: boolean;
  /** False if the guest cannot borrow the objects of the host's submodules. */
  seesSubmodules?: boolean;
  /** In a baseline of release 0.1: the records of worktrees that lie inside this one. */
  nested?: string[];
  /** Tells the worktree's folder from a later one at the same path. */
  identity?: string;
}
